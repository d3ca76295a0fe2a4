#include "core/ops/access.h"
#include "core/store/url.h"
#include "tools/commands.h"

/*
 * `ckptfs init .`, as one would with git, must not mix the repository with the files to be saved.
 * What looks like the remains of a repository is left for ck_repo_init() to judge.
 */
static bool check_unoccupied(const char *address, GError **error)
{
	static const char *const harmless[] = {CK_KEYS,	 CK_LOG,       CK_BASE,
					       CK_PACKS, "lost+found", NULL};
	g_auto(ck_url) url = {0};
	bool occupied = false;

	if (!ck_url_parse(address, &url, error))
		return false;

	g_autoptr(GDir) directory =
		url.scheme == CK_SCHEME_DIRECTORY ? g_dir_open(url.path, 0, NULL) : NULL;
	for (const char *name; directory && (name = g_dir_read_name(directory));) {
		if (g_str_equal(name, CK_CONFIG))
			return true;
		occupied |= *name != '.' && !g_strv_contains(harmless, name);
	}
	return !occupied ||
	       ck_fail(error, ENOTEMPTY,
		       "%s holds other files: give the repository a directory of its own", address);
}

static bool run(struct cli *cli, GError **error)
{
	g_auto(ck_repo_options) options = {0};
	bool encrypt = cli->options.encrypt;

	if (cli->options.stats_file) {
		g_clear_pointer(&cli->options.stats_file, g_free);
		return usage_fail(error, "`init` counts no requests: leave out --stats-file");
	}
	if (cli->args[0] &&
	    !options_set(&cli->options, option_find("repo"), cli->args[0], FROM_FLAG, error))
		return ck_fail_within(error, "init ");
	if (!cli_repo_options(cli, &options, error))
		return false;
	if (options.offline)
		return usage_fail(error, "a repository cannot be created offline");
	if (encrypt && options.secret.kind == CK_SECRET_NONE)
		return usage_fail(error,
				  "--encrypt needs --key-file, --password-file or CKPTFS_PASSWORD");
	if (!encrypt && options.secret.kind != CK_SECRET_NONE)
		return usage_fail(error,
				  "a password or key file is given: add --encrypt, or unset it");
	if (!check_unoccupied(options.url, error) || !ck_repo_init(&options, error))
		return false;
	if (cli->options.json)
		print_json(json_with_name(json_pack("{sb}", "encrypted", encrypt), "repo",
					  options.url));
	cli_summary(cli, "created %s repository at %s%s", encrypt ? "an encrypted" : "a",
		    options.url,
		    encrypt ? "; without its key, nothing in it can ever be read" : "");
	return true;
}

const struct command command_init = {
	.name = "init",
	.synopsis = "[REPO]",
	.summary = "create a repository",
	.description = "Creates a repository, after proving that the store refuses to overwrite an "
		       "object. Whether it is encrypted cannot be changed later, but `ckptfs copy` "
		       "moves checkpoints between the two kinds.",
	.examples = "ckptfs init /srv/ckpt\n"
		    "ckptfs init --repo s3://bucket/prod --encrypt --key-file ~/ckptfs.key",
	.options = "encrypt",
	.most_args = 1,
	.run = run,
};
