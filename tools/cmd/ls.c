#include "tools/commands.h"

/* Rows wait in memory until the widths of their columns are known. */
#define ROWS_ALIGNED 65536

struct listing {
	const struct options *options;
	table *rows;
	size_t printed;
};

static const struct file_type {
	uint32_t format;
	char letter;
	const char *name;
} file_types[] = {
	{S_IFDIR, 'd', "directory"}, {S_IFLNK, 'l', "symlink"},	     {S_IFIFO, 'p', "fifo"},
	{S_IFSOCK, 's', "socket"},   {S_IFBLK, 'b', "block-device"}, {S_IFCHR, 'c', "char-device"},
	{S_IFREG, '-', "file"},
};

static const struct file_type *type_of(const ck_entry *entry)
{
	const struct file_type *type = file_types;

	while (type->format != S_IFREG && type->format != (entry->mode & S_IFMT))
		type++;
	return type;
}

static uint64_t size_of(const ck_entry *entry)
{
	return S_ISLNK(entry->mode) ? strlen(entry->target) : ck_entry_totals(entry).bytes;
}

static struct label format_mode(const ck_entry *entry)
{
	struct label mode = {{type_of(entry)->letter}};

	for (size_t who = 0; who < 3; who++) {
		uint32_t bits = entry->mode >> (6 - 3 * who);
		const char *execute = !(entry->mode & S_ISUID >> who) ? "-x"
				      : who < 2			      ? "Ss"
								      : "Tt";

		mode.text[3 * who + 1] = bits & 4 ? 'r' : '-';
		mode.text[3 * who + 2] = bits & 2 ? 'w' : '-';
		mode.text[3 * who + 3] = execute[bits & 1];
	}
	return mode;
}

static json_t *to_json(const char *path, const ck_entry *entry)
{
	json_t *object =
		json_pack("{ss so si sI sI ss}", "type", type_of(entry)->name, "size",
			  json_count(size_of(entry)), "mode", (int)(entry->mode & ALLPERMS), "uid",
			  (json_int_t)entry->uid, "gid", (json_int_t)entry->gid, "mtime",
			  format_timespec_utc(entry->mtime).text);

	if (S_ISLNK(entry->mode))
		json_with_name(object, "target", entry->target);
	return json_with_name(object, "name", path);
}

static void add_row(struct listing *listing, const char *path, const ck_entry *entry)
{
	g_autofree char *owner = g_strdup_printf("%u:%u", entry->uid, entry->gid);
	g_autofree char *name =
		g_strjoin(" -> ", path, S_ISLNK(entry->mode) ? entry->target : NULL, NULL);

	table_add(listing->rows, format_mode(entry).text, owner, format_number(size_of(entry)).text,
		  format_timespec(entry->mtime).text, name, NULL);
	if (++listing->printed % ROWS_ALIGNED == 0)
		table_print(listing->rows);
}

static enum ck_walk show(const char *path, ck_entry *entry, void *context, GError **error)
{
	struct listing *listing = context;

	if (listing->options->json)
		print_json_element(&listing->printed, to_json(path, entry));
	else if (listing->options->long_format)
		add_row(listing, path, entry);
	else
		print_name(path);
	if (ferror(stdout) && !print_flush(error))
		return CK_WALK_FAIL;
	return listing->options->recursive ? CK_WALK_ON : CK_WALK_SKIP;
}

static bool run(struct cli *cli, GError **error)
{
	g_autoptr(ck_entry) entry = cli_find(cli, cli->args[0], NULL, error);
	g_autoptr(table) rows = table_new("\t\t>\t\t");
	struct listing listing = {.options = &cli->options, .rows = rows};
	struct ck_visitor visitor = {.enter = show, .context = &listing};

	if (!entry || (cli->options.recursive && !ck_tree_check_size(entry, error)))
		return false;
	if (S_ISDIR(entry->mode) ? !ck_tree_walk(cli->repo->tree, entry, "", &visitor, error)
				 : show(entry->name, entry, &listing, error) == CK_WALK_FAIL)
		return false;
	if (cli->options.json)
		print_json_end(listing.printed);
	table_print(rows);
	return true;
}

const struct command command_ls = {
	.name = "ls",
	.synopsis = "[NAME]",
	.summary = "list the files in a checkpoint or directory",
	.description = "Lists what NAME holds, or the top of the repository. The size of a "
		       "directory is that of all the files beneath it.",
	.examples = "ckptfs ls orders\n"
		    "ckptfs ls -lR orders/@latest",
	.options = "long recursive sealed-only",
	.most_args = 1,
	.run = run,
};
