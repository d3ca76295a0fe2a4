#include "tools/commands.h"

#define ADDRESS_OF(name) &command_##name,

const struct command *const commands[] = {FOR_EACH_COMMAND(ADDRESS_OF) NULL};
