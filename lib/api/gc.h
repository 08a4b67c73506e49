#pragma once

#include "lib/api/allocation.h"
