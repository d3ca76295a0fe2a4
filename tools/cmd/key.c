#include "core/ops/keyring.h"
#include "tools/commands.h"

static void announce(struct cli *cli, const char *done, const char *id)
{
	if (cli->options.json)
		print_json(json_with_name(json_object(), "id", id));
	cli_summary(cli, "%s key %s", done, id);
}

static bool run_add(struct cli *cli, GError **error)
{
	struct ck_secret secret;

	if (!cli_read_secret(cli->options.new_password_file, cli->options.new_key_file, &secret,
			     error))
		return false;

	g_autoptr(GBytes) bytes = secret.bytes;
	if (!bytes)
		return usage_fail(error,
				  "give the key to add with --new-key-file or --new-password-file");

	g_autofree char *id =
		cli_open(cli, error) ? ck_keyring_add(cli->repo, &secret, error) : NULL;
	if (id)
		announce(cli, "added", id);
	return id != NULL;
}

static bool run_list(struct cli *cli, GError **error)
{
	g_autoptr(GPtrArray) keys =
		cli_open(cli, error) ? ck_keyring_list(cli->repo, &cli->secret, error) : NULL;
	g_autoptr(table) rows = table_new("ID\tKIND\tCREATED\t");
	size_t printed = 0;

	if (!keys)
		return false;
	for (size_t i = 0; i < keys->len; i++) {
		const struct ck_stored_key *key = keys->pdata[i];
		const char *kind = key->info.kind == CK_SECRET_NONE
					   ? "damaged"
					   : ck_secret_kind_name(key->info.kind);

		if (cli->options.json)
			print_json_element(&printed,
					   json_pack("{ss ss so sb}", "id", key->id, "kind", kind,
						     "created_at", json_time(key->info.created),
						     "in_use", key->in_use));
		table_add(rows, key->id, kind, format_time(key->info.created).text,
			  key->in_use ? "in use" : "", NULL);
	}
	if (cli->options.json)
		print_json_end(printed);
	else
		table_print(rows);
	return true;
}

static bool run_remove(struct cli *cli, GError **error)
{
	if (!cli_open(cli, error) ||
	    !ck_keyring_remove(cli->repo, cli->args[0], &cli->secret, error))
		return false;
	announce(cli, "removed", cli->args[0]);
	return true;
}

const struct command command_key_add = {
	.name = "key add",
	.summary = "let another password or key file open the repository",
	.description =
		"Adds a password or key file to an encrypted repository. To change one, add the "
		"new one, and then use it to remove the old one.",
	.examples = "ckptfs key add --key-file old.key --new-key-file new.key",
	.options = "new-password-file new-key-file",
	.run = run_add,
};

const struct command command_key_list = {
	.name = "key list",
	.summary = "list the keys of an encrypted repository",
	.examples = "ckptfs key list --key-file new.key",
	.run = run_list,
};

const struct command command_key_remove = {
	.name = "key remove",
	.synopsis = "ID",
	.summary = "stop a password or key file from opening the repository",
	.description =
		"Removes a key other than the one in use, so the last one always stays. Data is "
		"not encrypted anew: to shut out someone who may have kept the master key, copy "
		"the checkpoints to a new repository.",
	.examples = "ckptfs key remove 3f09c1d27be45a68 --key-file new.key",
	.least_args = 1,
	.most_args = 1,
	.run = run_remove,
};
