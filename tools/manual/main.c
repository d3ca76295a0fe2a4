/* usage: generate MAN-DIRECTORY BASH-FILE ZSH-FILE */
#include "tools/manual/manual.h"

static bool save(const char *path, GString *text, GError **error)
{
	return g_file_set_contents_full(path, text->str, -1, G_FILE_SET_CONTENTS_NONE, 0666, error);
}

static bool save_page(const char *directory, const struct command *command, GError **error)
{
	g_autoptr(GString) page = g_string_new(NULL);
	g_autofree char *name = manual_page_name(command);
	g_autofree char *path = g_strdup_printf("%s/%s.1", directory, name);

	manual_write_page(page, command);
	return save(path, page, error);
}

static bool generate(char **paths, GError **error)
{
	g_autoptr(GString) bash = g_string_new(NULL);
	g_autoptr(GString) zsh = g_string_new(NULL);

	if (g_mkdir_with_parents(paths[0], 0755) != 0)
		return ck_fail_errno(error, "cannot create %s", paths[0]);
	for (const struct command *const *command = commands; *command; command++)
		if (!save_page(paths[0], *command, error))
			return false;
	manual_write_bash(bash);
	manual_write_zsh(zsh);
	return save_page(paths[0], NULL, error) && save(paths[1], bash, error) &&
	       save(paths[2], zsh, error);
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;

	g_assert(argc == 4);
	if (generate(argv + 1, &error))
		return EXIT_SUCCESS;
	print_error(error);
	return EXIT_FAILURE;
}
