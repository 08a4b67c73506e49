/* pprof's format: the protocol buffer that its profile.proto describes, in gzip. */
#pragma once

#include "lib/observe/tally.h"

/* A field's key is its number, shifted, and one of these. */
enum { PH_WIRE_NUMBER = 0, PH_WIRE_BYTES = 2, PH_WIRE_BITS = 3 };

/* The numbers of the fields that phalloc uses, message by message. */
enum {
    PH_PROFILE_SAMPLE_TYPE = 1,
    PH_PROFILE_SAMPLE = 2,
    PH_PROFILE_MAPPING = 3,
    PH_PROFILE_LOCATION = 4,
    PH_PROFILE_FUNCTION = 5,
    PH_PROFILE_STRING = 6,
    PH_PROFILE_TIME = 9,
    PH_PROFILE_PERIOD_TYPE = 11,
    PH_PROFILE_PERIOD = 12,
    PH_PROFILE_DEFAULT_TYPE = 14,
};
enum { PH_TYPE_NAME = 1, PH_TYPE_UNIT = 2 };
enum { PH_SAMPLE_LOCATIONS = 1, PH_SAMPLE_VALUES = 2 };
enum {
    PH_MAPPING_ID = 1,
    PH_MAPPING_START = 2,
    PH_MAPPING_END = 3,
    PH_MAPPING_OFFSET = 4,
    PH_MAPPING_FILE = 5,
    PH_MAPPING_BUILD_ID = 6,
    PH_MAPPING_HAS_FUNCTIONS = 7,
};
enum { PH_LOCATION_ID = 1, PH_LOCATION_MAPPING = 2, PH_LOCATION_ADDRESS = 3, PH_LOCATION_LINE = 4 };
enum { PH_LINE_FUNCTION = 1 };
enum { PH_FUNCTION_ID = 1, PH_FUNCTION_NAME = 2, PH_FUNCTION_SYMBOL = 3 };

/*
 * Writes the tally as it stands, with the functions' names. Returns 0 or an errno value. It may
 * call malloc. Calls must not overlap, but one may follow a call that a fork cut short.
 */
int ph_pprof_write(int descriptor);
