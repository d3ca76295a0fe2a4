/* What the build generates from the tables of commands and options. */
#pragma once
#include "tools/help.h"

/* ckptfs.1 for NULL, else a command's own page. */
void manual_write_page(GString *out, const struct command *command);
/* "ckptfs-cache-warm" */
char *manual_page_name(const struct command *command);
void manual_write_bash(GString *out);
void manual_write_zsh(GString *out);
