#pragma once

#include <ringlet/team.h>
#include <ringlet/team.hpp>

struct ringlet_team {
  ringlet::Team value;
  std::string name = value.name();
};
