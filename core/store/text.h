/* Small pieces of text from users and servers. */
#pragma once
#include "core/util/error.h"

#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* A copy without the spaces around it, or NULL if nothing is left. */
char *ck_text_trim(const char *text);
/* An environment variable, trimmed. */
char *ck_text_variable(const char *name);
/* The variables for a program that we start: ours, without the password. */
char **ck_text_child_environment(void);
/* A text file of at most 1 MiB, trimmed, and without a byte order mark. */
char *ck_text_read(const char *path, GError **error);
/* The start of what a server said, made fit for a one-line message. */
char *ck_text_excerpt(const char *text);
/* NULL if `bytes` is not JSON. */
json_t *ck_text_parse_json(GBytes *bytes);
/* A member that is a string, or NULL. `object` may be NULL. */
const char *ck_text_member(const json_t *object, const char *name);
