#include "core/ops/mount/seal_rules.h"

#include <fnmatch.h>

#define SUFFIX "suffix:"
#define MARKER "marker:"
#define FLINK "flink"
#define FLINK_TEMPORARY "._metadata.inprogress."

static const struct {
	const char *name, *rule;
} usual[] = {
	{"tmp", SUFFIX ".tmp"},
	{"orbax", SUFFIX ".orbax-checkpoint-tmp*"},
	{FLINK, FLINK},
};

static const char *after(const char *text, const char *prefix)
{
	return g_str_has_prefix(text, prefix) ? text + strlen(prefix) : NULL;
}

static const char *parse_rule(const char *text)
{
	const char *glob = after(text, SUFFIX) ?: after(text, MARKER);

	for (size_t i = 0; i < G_N_ELEMENTS(usual); i++)
		if (g_ascii_strcasecmp(text, usual[i].name) == 0)
			return usual[i].rule;
	return glob && *glob && !strchr(glob, '/') ? text : NULL;
}

static bool edit_rules(GPtrArray *rules, const char *edit, GError **error)
{
	if (g_ascii_strcasecmp(edit, "none") == 0) {
		g_ptr_array_set_size(rules, 0);
		return true;
	}

	const char *removed = after(edit, "no-");
	const char *rule = parse_rule(removed ?: edit);
	unsigned index;
	if (!rule)
		return ck_fail(
			error, EINVAL,
			"'%s' is not a seal rule: use suffix:GLOB, marker:GLOB, tmp, orbax or "
			"flink, one of those after 'no-', or none",
			edit);
	if (g_ptr_array_find_with_equal_func(rules, rule, g_str_equal, &index))
		g_ptr_array_remove_index(rules, index);
	if (!removed)
		g_ptr_array_add(rules, g_strdup(rule));
	return true;
}

GPtrArray *ck_seal_rules_new(const char *const *edits, GError **error)
{
	g_autoptr(GPtrArray) rules = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < G_N_ELEMENTS(usual); i++)
		g_ptr_array_add(rules, g_strdup(usual[i].rule));
	for (; edits && *edits; edits++)
		if (!edit_rules(rules, *edits, error))
			return NULL;
	return g_steal_pointer(&rules);
}

static bool has_suffix(const GPtrArray *rules, const char *name)
{
	for (size_t i = 0; i < rules->len; i++) {
		const char *suffix = after(rules->pdata[i], SUFFIX);
		g_autofree char *glob = suffix ? g_strconcat("*", suffix, NULL) : NULL;

		if (glob && fnmatch(glob, name, 0) == 0)
			return true;
	}
	return false;
}

static bool is_flink_commit(const char *from, const char *to)
{
	const char *uuid = after(from, FLINK_TEMPORARY);

	return uuid && g_uuid_string_is_valid(uuid) && g_str_equal(to, "_metadata");
}

unsigned ck_seal_rules_match(const GPtrArray *rules, uint32_t mode, const char *from,
			     const char *to)
{
	unsigned flags = 0;

	if (S_ISDIR(mode))
		return has_suffix(rules, from) && !has_suffix(rules, to) ? CK_THEN_SEAL : 0;
	for (size_t i = 0; S_ISREG(mode) && i < rules->len; i++) {
		if (g_str_equal(rules->pdata[i], FLINK) && is_flink_commit(from, to))
			flags |= CK_THEN_SEAL_PARENT | CK_BY_FLINK;

		const char *marker = after(rules->pdata[i], MARKER);
		if (marker && fnmatch(marker, to, 0) == 0)
			flags |= CK_THEN_SEAL_PARENT;
	}
	return flags;
}
