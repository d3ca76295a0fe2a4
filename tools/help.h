/* Help for a terminal, and the parts of it that the manual shares. */
#pragma once
#include "tools/cli.h"

/* The program as a whole, described like a command. */
extern const struct command help_overview;

/* NULL gives the overview. */
void help_print(const struct command *command);
/* "-r, --repo REPO" */
char *help_option_form(const struct option_spec *spec);
/* What it does, with its default. */
char *help_option_text(const struct option_spec *spec);
/* "ckptfs ls [NAME]", one for each form. */
char **help_synopses(const struct command *command);
