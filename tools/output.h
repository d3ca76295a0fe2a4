/* Printing. Names are arbitrary bytes, so everything that may hold one goes through here. */
#pragma once
#include "core/util/error.h"

#include <jansson.h>
#include <stdio.h>

/* Control characters and bytes that are not UTF-8 become \xNN. */
char *printable(const char *text);

/* A line of the result, on standard output. */
void print_line(const char *format, ...) G_GNUC_PRINTF(1, 2);
/* A name that a script may use: exact, unless standard output is a terminal. */
void print_name(const char *name);
/* "ckptfs: ...", on standard error. It takes the place of a progress line. */
void print_warning(const char *format, ...) G_GNUC_PRINTF(1, 2);
void print_error(const GError *error);
/* Fails if anything printed so far could not be written. */
bool print_flush(GError **error);
bool is_terminal(FILE *stream);

/* Frees `document`. */
void print_json(json_t *document);
/* An array too long to build first. Start with a count of 0; `element` is freed. */
void print_json_element(size_t *count, json_t *element);
void print_json_end(size_t count);
/* Bytes that are not UTF-8 become U+FFFD. */
json_t *json_text(const char *text);
/* Sets `key` to json_text(name), and "<key>_base64" to the exact bytes if that loses any. */
json_t *json_with_name(json_t *object, const char *key, const char *name);
json_t *json_count(uint64_t count);
/* Nanoseconds since 1970 as an RFC 3339 string, or null for 0. */
json_t *json_time(int64_t time);

struct named_count {
	const char *key;
	uint64_t count;
};

/* JSON_COUNTS(object, {"files", 3}, {"bytes", 120}) adds them to the object, and returns it. */
#define JSON_COUNTS(object, ...) json_with_counts(object, (struct named_count[]){__VA_ARGS__, {0}})
json_t *json_with_counts(json_t *object, const struct named_count *counts);

typedef struct table table;

/* `headings` has tabs between the columns, and '>' before each that is aligned right. */
table *table_new(const char *headings);
/* One string for each column, then NULL. */
void table_add(table *rows, ...) G_GNUC_NULL_TERMINATED;
/* Prints the rows and drops them. Leaves out the headings if they are all empty. */
void table_print(table *rows);
void table_free(table *rows);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(table, table_free)
