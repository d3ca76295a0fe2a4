#include "tools/commands.h"

static bool run(struct cli *cli, GError **error)
{
	g_auto(ck_repo_options) options = {0};
	bool encrypt = cli->options.encrypt;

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
	if (!ck_repo_init(&options, error))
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
