AC_PREREQ([2.69])
AC_INIT([phalloc], [0.1.0])
AC_CONFIG_SRCDIR([lib/api/phalloc.h])
AC_CONFIG_AUX_DIR([build-aux])
AC_CONFIG_MACRO_DIR([build-aux])
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
dnl Only tests and benchmarks are C++: the library builds without a C++ compiler.
AC_PROG_CXX
AM_PROG_AR
LT_INIT
AM_CONDITIONAL([SHARED_LIBRARIES], [test "$enable_shared" = yes])

dnl A linker takes from an archive only the members that are referred to. Make the archive one
dnl object, so that a program gets start-up and the whole malloc family or nothing: with a part,
dnl blocks would reach the wrong free.
old_archive_cmds='$CC -r -nostdlib -T '$(cd "$srcdir" && pwd)'/lib/unwind/archive.ld -o $oldlib.o$oldobjs~$AR $AR_FLAGS $oldlib $oldlib.o~$RM $oldlib.o~$RANLIB $oldlib'

dnl Only GNU ld needs this script, and some other linkers refuse it.
AC_CACHE_CHECK([whether the linker takes shim/constants_first.ld], [ph_cv_constants_first],
  [saved_LDFLAGS=$LDFLAGS
   LDFLAGS="$LDFLAGS -shared -nostdlib -Wl,-T,$srcdir/shim/constants_first.ld"
   AC_LINK_IFELSE([AC_LANG_SOURCE([const int constant = 1;])],
     [ph_cv_constants_first=yes], [ph_cv_constants_first=no])
   LDFLAGS=$saved_LDFLAGS])
AM_CONDITIONAL([CONSTANTS_FIRST], [test "$ph_cv_constants_first" = yes])

AC_ARG_ENABLE([werror],
  [AS_HELP_STRING([--enable-werror], [treat compiler warnings in the library as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_ARG_ENABLE([assertions],
  [AS_HELP_STRING([--enable-assertions], [check invariants and the order of locks at run time])])
AS_IF([test "$enable_assertions" = yes], [AC_DEFINE([PH_ASSERTIONS], [1])])

dnl Only the header is used, so the library still links nothing but libc.
AC_CHECK_HEADER([xxhash.h], [], [AC_MSG_ERROR([phalloc needs xxHash's header (libxxhash-dev)])])

AC_ARG_ENABLE([command],
  [AS_HELP_STRING([--disable-command], [build only the library, which needs neither Jansson nor zlib])],
  [], [enable_command=auto])
AS_IF([test "$enable_command,$enable_shared" = yes,no],
  [AC_MSG_ERROR([the phalloc command needs the shared library])])
AS_IF([test "$enable_shared" = no], [enable_command=no])
AS_IF([test "$enable_command" != no],
  [has_libraries=yes
   AC_CHECK_HEADERS([jansson.h zlib.h], [], [has_libraries=])
   AC_CHECK_LIB([jansson], [json_pack], [:], [has_libraries=])
   AC_CHECK_LIB([z], [gzopen], [:], [has_libraries=])])
AS_IF([test "$enable_command,$has_libraries" = yes,],
  [AC_MSG_ERROR([the phalloc command needs Jansson and zlib (libjansson-dev and zlib1g-dev)])])
AM_CONDITIONAL([COMMAND], [test "$has_libraries" = yes])
AM_CONDITIONAL([MANUAL], [test "$has_libraries,$cross_compiling" = yes,no])

AC_CONFIG_FILES([Makefile phalloc.pc:lib/api/phalloc.pc.in])
AC_OUTPUT

AS_IF([test "$enable_command,$has_libraries" = auto,],
  [AC_MSG_WARN([without Jansson and zlib (libjansson-dev and zlib1g-dev) there will be no phalloc command])])
