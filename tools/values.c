#include "tools/values.h"
#include "core/util/clock.h"
#include "tools/usage.h"

#include <inttypes.h>
#include <math.h>

#define LONGEST_DURATION (100 * 365 * CK_DAY)

struct unit {
	const char *names; /* each between spaces */
	double scale;
};

static const struct unit size_units[] = {
	{"  b byte bytes ", 1},
	{" k kb ki kib ", 0x1p10},
	{" m mb mi mib ", 0x1p20},
	{" g gb gi gib ", 0x1p30},
	{" t tb ti tib ", 0x1p40},
	{" p pb pi pib ", 0x1p50},
	{0},
};

static const struct unit time_units[] = {
	{" ms ", CK_MILLISECOND},
	{" s sec secs second seconds ", CK_SECOND},
	{" m min mins minute minutes ", CK_MINUTE},
	{" h hr hrs hour hours ", CK_HOUR},
	{" d day days ", CK_DAY},
	{" w week weeks ", 7 * CK_DAY},
	{" mo month months ", 31 * CK_DAY},
	{" y year years ", 366 * CK_DAY},
	{0},
};

static const struct unit percent_units[] = {{"  % ", 0.01}, {0}};

/* Reads a number and its unit, and moves past them. */
static bool take_quantity(const char **text, const struct unit *units, double *quantity)
{
	const char *at = *text + strspn(*text, " \t");
	g_autofree char *digits = g_strndup(at, strspn(at, "0123456789."));
	char *end;
	double number = g_ascii_strtod(digits, &end);

	at += strlen(digits);
	at += strspn(at, " \t");

	size_t length = strcspn(at, "0123456789 \t");
	g_autofree char *typed = g_ascii_strdown(at, (ssize_t)length);
	g_autofree char *name = g_strconcat(" ", typed, " ", NULL);

	*text = at + length + strspn(at + length, " \t");
	while (units->names && !strstr(units->names, name))
		units++;
	*quantity = number * units->scale;
	return *digits && !*end && units->names;
}

bool parse_size(const char *text, uint64_t *bytes, GError **error)
{
	g_autofree char *size = g_strdup(text);
	const char *rest = size;
	double quantity;

	if (g_str_has_suffix(size, "/s"))
		size[strlen(size) - 2] = '\0';
	if (!take_quantity(&rest, size_units, &quantity) || *rest || quantity >= 0x1p63)
		return usage_fail(error, "'%s' is not a size such as 500M or 1.5GiB", text);
	*bytes = (uint64_t)ceil(quantity);
	return true;
}

bool parse_duration(const char *text, int64_t *nanoseconds, GError **error)
{
	const char *rest = g_str_equal(text, "0") ? "0s" : text;
	double total = 0, part;

	/* "6M" and "1y6m" are months to other tools: as minutes, they would delete too much. */
	if (g_regex_match_simple("(M|y[0-9 ]+m)(?![A-Za-z])", text, G_REGEX_RAW, 0))
		return usage_fail(error, "'%s' is ambiguous: write min or months", text);
	do {
		if (!take_quantity(&rest, time_units, &part))
			return usage_fail(error, "'%s' is not a time such as 90s, 1h30m or 7d",
					  text);
		total += part;
	} while (*rest);
	if (total > (double)LONGEST_DURATION)
		return usage_fail(error, "'%s' is more than 100 years", text);
	*nanoseconds = llround(total);
	return true;
}

bool parse_count(const char *text, unsigned most, unsigned *count, GError **error)
{
	g_autofree char *digits = g_strstrip(g_strdup(text));
	guint64 number;

	if (!g_ascii_string_to_unsigned(digits, 10, 0, most, &number, NULL))
		return usage_fail(error, "'%s' is not a whole number from 0 to %u", text, most);
	*count = number;
	return true;
}

bool parse_percent(const char *text, double *share, GError **error)
{
	const char *rest = text;

	if (!take_quantity(&rest, percent_units, share) || *rest || *share <= 0 || *share > 1)
		return usage_fail(error, "'%s' is not a percentage above 0 and up to 100", text);
	return true;
}

bool parse_switch(const char *text, bool *on, GError **error)
{
	g_autofree char *word = g_ascii_strdown(text, -1);

	*on = g_strv_contains((const char *[]){"yes", "true", "on", "1", NULL}, word);
	return *on || g_strv_contains((const char *[]){"no", "false", "off", "0", NULL}, word) ||
	       usage_fail(error, "'%s' is neither yes nor no", text);
}

G_GNUC_PRINTF(1, 2) static struct label label_of(const char *format, ...)
{
	struct label label;
	va_list arguments;

	va_start(arguments, format);
	g_vsnprintf(label.text, sizeof(label.text), format, arguments);
	va_end(arguments);
	return label;
}

struct label format_size(uint64_t bytes)
{
	const char *prefix = "KMGTPE";
	double size = (double)bytes / 1024;

	if (bytes < 1024)
		return label_of("%" PRIu64 " B", bytes);
	for (; size >= 1023.95; prefix++)
		size /= 1024;
	return label_of("%.1f %ciB", size, *prefix);
}

struct label format_duration(int64_t nanoseconds)
{
	int64_t seconds = nanoseconds / CK_SECOND, minutes = seconds / 60, hours = minutes / 60;

	if (seconds < 1)
		return label_of("%" PRId64 " ms", MAX(nanoseconds, 0) / CK_MILLISECOND);
	if (minutes < 1)
		return label_of("%.1f s", (double)nanoseconds / CK_SECOND);
	if (hours < 1)
		return label_of("%" PRId64 " min %" PRId64 " s", minutes, seconds % 60);
	if (hours < 48)
		return label_of("%" PRId64 " h %" PRId64 " min", hours, minutes % 60);
	return label_of("%" PRId64 " d %" PRId64 " h", hours / 24, hours % 24);
}

struct label format_number(uint64_t number)
{
	return label_of("%" PRIu64, number);
}

struct label format_count(uint64_t count, const char *noun)
{
	return label_of("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

struct label format_time(int64_t time)
{
	return format_timespec((struct timespec){.tv_sec = time / CK_SECOND});
}

struct label format_timespec(struct timespec time)
{
	struct label label = label_of("@%" PRId64, (int64_t)time.tv_sec);
	struct tm parts;

	if (localtime_r(&time.tv_sec, &parts))
		strftime(label.text, sizeof(label.text), "%F %T", &parts);
	return label;
}

struct label format_timespec_utc(struct timespec time)
{
	struct label seconds;
	struct tm parts;

	if (!gmtime_r(&time.tv_sec, &parts))
		return label_of("@%" PRId64, (int64_t)time.tv_sec);
	strftime(seconds.text, sizeof(seconds.text), "%FT%T", &parts);
	return label_of("%s.%09ldZ", seconds.text, time.tv_nsec);
}
