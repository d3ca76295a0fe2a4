#include "core/util/clock.h"
#include "tools/commands.h"

static const struct metric {
	const char *name;
	const char *group, *key; /* in the status; the group is NULL for its top */
	const char *help;
} metrics[] = {
	{"pending_bytes", NULL, "pending_bytes", "Bytes written and not yet in the store."},
	{"pending_changes", NULL, "pending_changes", "Changes that await a commit."},
	{"failed_writes", NULL, "failed_writes", "Files whose last write did not reach the store."},
	{"commits_total", NULL, "commits", "Commits made by this mount."},
	{"last_commit_timestamp_seconds", NULL, "last_commit_at", "When it last committed, or 0."},
	{"start_timestamp_seconds", NULL, "started_at", "When it was mounted."},
	{"inodes", NULL, "inodes", "Files and directories that the kernel knows of."},
	{"read_from_cache_bytes_total", NULL, "bytes_from_cache", "File data read from the cache."},
	{"read_from_store_bytes_total", NULL, "bytes_from_store", "File data read from the store."},
	{"store_gets_total", "store", "gets", "Requests to read an object."},
	{"store_puts_total", "store", "puts", "Requests to write an object."},
	{"store_lists_total", "store", "lists", "Requests to list objects."},
	{"store_deletes_total", "store", "deletes", "Requests to delete objects."},
	{"store_retries_total", "store", "retries", "Requests that were sent again."},
	{"store_errors_total", "store", "errors", "Calls to the store that failed."},
	{"store_sent_bytes_total", "store", "bytes_sent", "Bytes sent to the store."},
	{"store_received_bytes_total", "store", "bytes_received", "Bytes received from the store."},
	{"cache_healthy", "cache", "healthy", "1 if the cache directory is in use."},
	{"cache_used_bytes", "cache", "used_bytes", "The size of the cache directory."},
	{"cache_limit_bytes", "cache", "limit_bytes", "The limit on that size."},
	{"cache_hits_total", "cache", "hits", "Chunks found in the cache directory."},
	{"cache_misses_total", "cache", "misses", "Chunks not found there."},
	{"cache_hit_bytes_total", "cache", "hit_bytes", "Bytes read from it."},
	{"cache_errors_total", "cache", "errors", "Reads and writes that failed there."},
};

static json_int_t number(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);

	return json_is_true(value) ? 1 : json_integer_value(value);
}

static const char *text(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static void append_label(GString *line, const char *name, const char *value)
{
	g_autofree char *plain = printable(value);
	g_autoptr(GString) escaped = g_string_new(plain);

	g_string_replace(escaped, "\\", "\\\\", 0);
	g_string_replace(escaped, "\"", "\\\"", 0);
	g_string_append_printf(line, "%s=\"%s\"", name, escaped->str);
}

static void print_sample(const struct metric *metric, const json_t *status, const json_t *group)
{
	g_autoptr(GString) labels = g_string_new("");
	json_int_t unit = g_str_has_suffix(metric->name, "_seconds") ? CK_SECOND : 1;

	append_label(labels, "mount", text(status, "mount_point"));
	if (*text(group, "directory"))
		append_label(g_string_append_c(labels, ','), "directory", text(group, "directory"));
	printf("ckptfs_%s{%s} %" JSON_INTEGER_FORMAT "\n", metric->name, labels->str,
	       number(group, metric->key) / unit);
}

static void print_metrics(const json_t *status)
{
	for (const struct metric *metric = metrics; metric < metrics + G_N_ELEMENTS(metrics);
	     metric++) {
		const json_t *group =
			metric->group ? json_object_get(status, metric->group) : status;

		print_line("# HELP ckptfs_%s %s", metric->name, metric->help);
		print_line("# TYPE ckptfs_%s %s", metric->name,
			   g_str_has_suffix(metric->name, "_total") ? "counter" : "gauge");
		if (json_is_object(group))
			print_sample(metric, status, group);
		for (size_t i = 0; i < json_array_size(group); i++)
			print_sample(metric, status, json_array_get(group, i));
	}
}

G_GNUC_PRINTF(3, 4)
static void add_row(table *rows, const char *heading, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *value = g_strdup_vprintf(format, arguments);
	va_end(arguments);
	table_add(rows, heading, value, NULL);
}

static void add_store_rows(table *rows, const json_t *store)
{
	add_row(rows, "Requests",
		"%lld GET, %lld PUT, %lld LIST, %lld DELETE; %lld retried, %lld failed",
		number(store, "gets"), number(store, "puts"), number(store, "lists"),
		number(store, "deletes"), number(store, "retries"), number(store, "errors"));
	add_row(rows, "Traffic", "%s sent, %s received",
		format_size(number(store, "bytes_sent")).text,
		format_size(number(store, "bytes_received")).text);
}

static void print_summary(const json_t *status)
{
	g_autoptr(table) rows = table_new("\t");
	json_int_t last_commit = number(status, "last_commit_at");
	const json_t *item;
	size_t i;

	add_row(rows, "Repository", "%s", text(status, "repository"));
	add_row(rows, "Mount", "/%s at %s (%s%s%s), since %s", text(status, "subdir"),
		text(status, "mount_point"), number(status, "read_only") ? "ro" : "rw",
		number(status, "async") ? ", async" : "",
		number(status, "offline") ? ", offline" : "",
		format_time(number(status, "started_at")).text);
	add_row(rows, "Pending", "%s, %s", format_size(number(status, "pending_bytes")).text,
		format_count(number(status, "pending_changes"), "change").text);
	add_row(rows, "Last commit", "%s (%lld so far)",
		last_commit ? format_time(last_commit).text : "none", number(status, "commits"));
	add_store_rows(rows, json_object_get(status, "store"));
	json_array_foreach (json_object_get(status, "cache"), i, item)
		add_row(rows, "Cache", "%s%s: %s of %s used; %lld hits, %lld misses, %lld errors",
			text(item, "directory"), number(item, "healthy") ? "" : " (not in use)",
			format_size(number(item, "used_bytes")).text,
			format_size(number(item, "limit_bytes")).text, number(item, "hits"),
			number(item, "misses"), number(item, "errors"));
	add_row(rows, "Failed writes", "%lld", number(status, "failed_writes"));
	json_array_foreach (json_object_get(status, "failures"), i, item)
		add_row(rows, "", "%s: %s", text(item, "path"), text(item, "error"));
	table_print(rows);
}

static void print_as_json(json_t *status)
{
	const char *key;
	json_t *value;

	json_object_foreach (status, key, value)
		if (g_str_has_suffix(key, "_at"))
			json_object_set_new(status, key, json_time(json_integer_value(value)));
	print_json(json_incref(status));
}

static bool run(struct cli *cli, GError **error)
{
	if (cli->options.json && cli->options.prometheus)
		return usage_fail(error, "give --json or --prometheus, not both");

	json_auto_t *status = ck_control_status(cli->args[0], error);
	if (!status)
		return false;
	if (cli->options.json)
		print_as_json(status);
	else if (cli->options.prometheus)
		print_metrics(status);
	else
		print_summary(status);
	return true;
}

const struct command command_status = {
	.name = "status",
	.synopsis = "DIR",
	.summary = "show what a mount is doing",
	.description =
		"Shows the pending data, failed writes, requests and cache hits of the mount "
		"that holds DIR. Whoever may use the mount can ask.",
	.examples = "ckptfs status /mnt/ckpt\n"
		    "ckptfs status /mnt/ckpt --prometheus > ckptfs.prom",
	.options = "prometheus",
	.least_args = 1,
	.most_args = 1,
	.run = run,
};
