#include "tools/usage.h"

#define LONGEST_WORD 64

G_DEFINE_QUARK(ckptfs_usage_error, usage_error)

/* Insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, const char *b)
{
	size_t rows = strnlen(a, LONGEST_WORD), columns = strnlen(b, LONGEST_WORD);
	size_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {0};

	for (size_t i = 0; i <= rows; i++) {
		for (size_t j = 0; j <= columns; j++) {
			if (!i || !j) {
				cost[i][j] = i + j;
				continue;
			}
			cost[i][j] = MIN(MIN(cost[i - 1][j], cost[i][j - 1]) + 1,
					 cost[i - 1][j - 1] + (a[i - 1] != b[j - 1]));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
		}
	}
	return cost[rows][columns];
}

/* What other tools call it. By spelling alone, "delete" would lead to "undelete". */
static const struct {
	const char *typed, *meant;
} synonyms[] = {
	{"backup", "save"}, {"check", "verify"},    {"cp", "copy"},	  {"delete", "forget"},
	{"fsck", "verify"}, {"force", "overwrite"}, {"gc", "compact"},	  {"history", "list"},
	{"info", "list"},   {"log", "list"},	    {"prune", "compact"}, {"remove", "forget"},
	{"rm", "forget"},   {"snapshots", "list"},
};

/* NULL if nothing is near enough to have been meant. */
static const char *nearest(const char *word, GPtrArray *known)
{
	g_autofree char *typed = g_ascii_strdown(word, -1);
	size_t least = 2 * (strlen(typed) / 2 + 1);
	const char *best = NULL;

	for (size_t i = 0; i < G_N_ELEMENTS(synonyms); i++)
		if (g_str_equal(typed, synonyms[i].typed) &&
		    g_ptr_array_find_with_equal_func(known, synonyms[i].meant, g_str_equal, NULL))
			return synonyms[i].meant;
	for (size_t i = 0; i < known->len; i++) {
		const char *name = known->pdata[i];
		bool is_part = strlen(typed) > 2 && (g_str_match_string(typed, name, false) ||
						     g_str_match_string(name, typed, false));
		/* Doubled, so that a part ranks between one slip and two. */
		size_t distance = MIN(2 * edit_distance(typed, name), is_part ? 3 : SIZE_MAX);

		if (distance < least) {
			least = distance;
			best = name;
		}
	}
	return best;
}

bool usage_fail_unknown(GError **error, const char *kind, const char *prefix, const char *word,
			GPtrArray *known, const char *command)
{
	const char *meant = nearest(word, known);

	if (!meant)
		return usage_fail(error, "unknown %s '%s%s': see `ckptfs help%s%s`", kind, prefix,
				  word, command ? " " : "", command ?: "");
	return usage_fail(error, "unknown %s '%s%s': did you mean '%s%s'?", kind, prefix, word,
			  prefix, meant);
}

bool suggest(GError **error, int code, const char *remedy)
{
	if (error && ck_error_is(*error, code)) {
		g_autofree char *cause = (*error)->message;

		(*error)->message = g_strdup_printf("%s; %s", cause, remedy);
	}
	return false;
}
