// drop_in_test is a plain MPI program for three ranks or more, run with the drop-in preloaded. The
// real MPI is the reference: a call is made by its MPI_ names and by its PMPI_ name, and must leave
// the same memory.
#pragma once

#include <dlfcn.h>
#include <gtest/gtest.h>
#include <mpi.h>

#include <algorithm>
#include <list>
#include <numeric>
#include <thread>
#include <utility>
#include <vector>

using Ints = std::vector<int>;
inline int me = 0;
inline int size = 0;

inline Ints numbers(std::size_t count, int salt) {
  Ints values(count);
  for (std::size_t i = 0; i < count; ++i)
    values[i] = static_cast<int>((i * 7 + me * 13 + salt) % 101);
  return values;
}

/// Calls a function that this MPI's header may not declare.
template <class... Arguments>
int call_by_name(const std::string& name, Arguments... arguments) {
  return reinterpret_cast<int (*)(Arguments...)>(dlsym(RTLD_DEFAULT, name.c_str()))(arguments...);
}

/// One of the MPI functions for a collective, such as its non-blocking form. It takes lists as
/// Ints, and completes the call before it returns.
struct Function {
  enum Form { reference, blocking, non_blocking, persistent };

  template <class... Arguments>
  int operator()(const Arguments&... arguments) {
    const std::string ending = is_large ? "_c" : "";
    if (form <= blocking)
      return call_by_name((form == blocking ? "MPI_" : "PMPI_") + name + ending,
                          pass(arguments)...);
    MPI_Request request = MPI_REQUEST_NULL;
    const std::string lower = static_cast<char>(std::tolower(name[0])) + name.substr(1);
    int code = form == non_blocking
                   ? call_by_name("MPI_I" + lower + ending, pass(arguments)..., &request)
                   : call_by_name("MPI_" + name + "_init" + ending, pass(arguments)...,
                                  MPI_INFO_NULL, &request);
    if (form == persistent) code |= MPI_Start(&request);
    code |= MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == persistent) code |= MPI_Request_free(&request);
    return request == MPI_REQUEST_NULL ? code : MPI_ERR_REQUEST;
  }

  template <class T>
  T pass(T value) {
    return value;
  }
  std::int64_t pass(int value) { return value; }
  const void* pass(const Ints& list) {
    if (!is_large) return list.data();
    return wide_lists.emplace_back(list.begin(), list.end()).data();
  }

  std::string name;
  Form form;
  bool is_large = false;
  std::list<std::vector<std::int64_t>> wide_lists = {};
};

/// `call` gets a Function, an input and an output.
template <class Call>
testing::AssertionResult alike(const std::string& name, std::size_t room, Call call) {
  const Ints input = numbers(room, 1), before = numbers(room, 2);
  Ints in = input, wanted = before;
  call(Function{name, Function::reference}, in.data(), wanted.data());
  auto result = testing::AssertionSuccess();
  for (const auto form : {Function::blocking, Function::non_blocking, Function::persistent}) {
    for (const bool is_large : {false, true}) {
      Ints got = before;
      in = input;
      const int code = call(Function{name, form, is_large}, in.data(), got.data());
      if (code == MPI_SUCCESS && in == input && got == wanted) continue;
      result = testing::AssertionFailure()
               << name << " in form " << form << (is_large ? "_c" : "") << ": rank " << me
               << ", code " << code << ", first difference at "
               << std::ranges::mismatch(got, wanted).in1 - got.begin();
    }
  }
  return result;
}

// The arguments may name `in` and `out`.
#define EXPECT_ALIKE(name, room, ...)                                                  \
  EXPECT_TRUE(alike(#name, room, [&](Function f, [[maybe_unused]] int* in, int* out) { \
    return f(__VA_ARGS__);                                                             \
  }))

inline MPI_Datatype committed(MPI_Datatype type) {
  MPI_Type_commit(&type);
  return type;
}

/// Blocks in falling order, with gaps. Rank r's has (r + shift) % 3 times `count` elements.
struct Blocks {
  Blocks(int count, int shift) {
    for (int r = 0; r < size; ++r) {
      counts.push_back((r + shift) % 3 * count);
      places.push_back((size - 1 - r) * (2 * count + 1));
    }
  }
  Ints counts, places;
};

inline int sum_of_ranks(MPI_Comm comm) {
  int sum = -1;
  MPI_Allreduce(&me, &sum, 1, MPI_INT, MPI_SUM, comm);
  return sum;
}

inline int sum_of_every(int step, int from) {
  return from < size ? from + sum_of_every(step, from + step) : 0;
}

/// A duplicate of the world, on which errors are returned.
struct Duplicate {
  Duplicate() {
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  }
  Duplicate(const Duplicate&) = delete;
  Duplicate& operator=(const Duplicate&) = delete;
  ~Duplicate() { MPI_Comm_free(&comm); }
  MPI_Comm comm = MPI_COMM_NULL;
};

inline std::string text_of(int code) {
  std::string text(MPI_MAX_ERROR_STRING, '\0');
  int length = 0;
  MPI_Error_string(code, text.data(), &length);
  return text.substr(0, length);
}
