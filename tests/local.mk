include tests/heap/local.mk
include tests/base/local.mk
include tests/shim/local.mk
include tests/programs/local.mk
