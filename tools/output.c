#include "tools/output.h"
#include "core/util/clock.h"
#include "tools/values.h"

#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define BOLD "\033[1m"
#define RED "\033[1;31m"
#define PLAIN "\033[m"

struct table {
	char **headings;
	size_t columns;
	GPtrArray *cells; /* printable, row by row, the headings first */
};

char *printable(const char *text)
{
	GString *safe = g_string_new(NULL);

	while (*text) {
		gunichar character = g_utf8_get_char_validated(text, -1);
		bool valid = g_unichar_validate(character);
		const char *next = valid ? g_utf8_next_char(text) : text + 1;

		for (; text < next; text++) {
			if (valid && g_unichar_isprint(character))
				g_string_append_c(safe, *text);
			else
				g_string_append_printf(safe, "\\x%02x", (uint8_t)*text);
		}
	}
	return g_string_free(safe, false);
}

bool is_terminal(FILE *stream)
{
	return isatty(fileno(stream)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
}

static const char *style(FILE *stream, const char *code)
{
	return is_terminal(stream) && !*(g_getenv("NO_COLOR") ?: "") ? code : "";
}

G_GNUC_PRINTF(1, 0) static char *format_printable(const char *format, va_list arguments)
{
	g_autofree char *text = g_strdup_vprintf(format, arguments);

	return printable(text);
}

void print_line(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *line = format_printable(format, arguments);
	va_end(arguments);
	puts(line);
}

void print_name(const char *name)
{
	if (isatty(STDOUT_FILENO))
		print_line("%s", name);
	else
		puts(name);
}

static void complain(const char *colour, const char *line)
{
	fprintf(stderr, "%s%sckptfs:%s %s\n", is_terminal(stderr) ? ERASE_LINE : "",
		style(stderr, colour), style(stderr, PLAIN), line);
}

void print_warning(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *line = format_printable(format, arguments);
	va_end(arguments);
	complain(BOLD, line);
}

void print_error(const GError *error)
{
	g_autofree char *line = printable(error->message);

	complain(RED, line);
}

bool print_flush(GError **error)
{
	return (fflush(stdout) == 0 && !ferror(stdout)) ||
	       ck_fail_errno(error, "cannot write to standard output");
}

/* ASCII only, so that no name can hold a character that a terminal obeys. */
static void dump(json_t *value)
{
	json_dumpf(value, stdout, JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
	json_decref(value);
}

void print_json(json_t *document)
{
	dump(document);
	putchar('\n');
}

void print_json_element(size_t *count, json_t *element)
{
	fputs((*count)++ ? ",\n  " : "[\n  ", stdout);
	dump(element);
}

void print_json_end(size_t count)
{
	puts(count ? "\n]" : "[]");
}

json_t *json_text(const char *text)
{
	g_autofree char *valid = g_utf8_make_valid(text, -1);

	return json_string(valid);
}

json_t *json_with_name(json_t *object, const char *key, const char *name)
{
	json_object_set_new(object, key, name ? json_text(name) : json_null());
	if (name && !g_utf8_validate(name, -1, NULL)) {
		g_autofree char *exact_key = g_strconcat(key, "_base64", NULL);
		g_autofree char *exact = g_base64_encode((const uint8_t *)name, strlen(name));

		json_object_set_new(object, exact_key, json_string(exact));
	}
	return object;
}

json_t *json_count(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *json_with_counts(json_t *object, const struct named_count *counts)
{
	for (; counts->key; counts++)
		json_object_set_new(object, counts->key, json_count(counts->count));
	return object;
}

json_t *json_time(int64_t time)
{
	struct timespec parts = {time / CK_SECOND, time % CK_SECOND};

	return time > 0 ? json_string(format_timespec_utc(parts).text) : json_null();
}

table *table_new(const char *headings)
{
	table *rows = g_new(table, 1);

	rows->headings = g_strsplit(headings, "\t", -1);
	rows->columns = g_strv_length(rows->headings);
	rows->cells = g_ptr_array_new_with_free_func(g_free);
	for (char **heading = rows->headings; *heading; heading++)
		g_ptr_array_add(rows->cells, g_strdup(*heading + (**heading == '>')));
	return rows;
}

void table_add(table *rows, ...)
{
	va_list cells;

	va_start(cells, rows);
	for (size_t i = 0; i < rows->columns; i++)
		g_ptr_array_add(rows->cells, printable(va_arg(cells, const char *)));
	va_end(cells);
}

static int width_of(const char *text)
{
	int width = 0;

	for (; *text; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);

		width += !g_unichar_iszerowidth(character) + g_unichar_iswide(character);
	}
	return width;
}

static char *format_row(const table *rows, char **cells, const int *widths)
{
	GString *line = g_string_new(NULL);

	for (size_t i = 0; i < rows->columns; i++) {
		int padding = widths[i] - width_of(cells[i]);
		int before = *rows->headings[i] == '>' ? padding : 0;

		g_string_append_printf(line, "%*s%s%*s", before, "", cells[i], padding - before + 2,
				       "");
	}
	return g_strchomp(g_string_free(line, false));
}

void table_print(table *rows)
{
	g_autofree int *widths = g_new0(int, rows->columns);
	char **cells = (char **)rows->cells->pdata;

	for (size_t i = 0; i < rows->cells->len; i++)
		widths[i % rows->columns] = MAX(widths[i % rows->columns], width_of(cells[i]));
	for (size_t i = 0; i < rows->cells->len; i += rows->columns) {
		g_autofree char *line = format_row(rows, cells + i, widths);

		if (i > 0)
			puts(line);
		else if (*line)
			printf("%s%s%s\n", style(stdout, BOLD), line, style(stdout, PLAIN));
	}
	g_ptr_array_set_size(rows->cells, (int)rows->columns);
}

void table_free(table *rows)
{
	g_strfreev(rows->headings);
	g_ptr_array_unref(rows->cells);
	g_free(rows);
}
