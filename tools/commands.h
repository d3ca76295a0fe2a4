/* The subcommands, in the order of the help. Each is defined in tools/cmd/. */
#pragma once
#include "tools/cli.h"

/* clang-format off */
#define FOR_EACH_COMMAND(X) \
	X(init) \
	X(save) \
	X(restore) \
	X(cat) \
	X(ls) \
	X(mount) \
	X(umount) \
	X(status) \
	X(list) \
	X(latest) \
	X(diff) \
	X(seal) \
	X(clone) \
	X(forget) \
	X(pin) \
	X(unpin) \
	X(undelete) \
	X(compact) \
	X(verify) \
	X(report) \
	X(copy) \
	X(cache_status) \
	X(cache_warm) \
	X(cache_clear) \
	X(key_add) \
	X(key_list) \
	X(key_remove) \
	X(help) \
	X(version)
/* clang-format on */

#define DECLARE_COMMAND(name) extern const struct command command_##name;
FOR_EACH_COMMAND(DECLARE_COMMAND)
