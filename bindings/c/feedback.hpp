#pragma once

#include <ringlet/codec.hpp>

struct ringlet_feedback {
  ringlet::ErrorFeedback value;
};
