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

/* NULL if nothing is near enough to have been meant. */
static const char *nearest(const char *word, GPtrArray *known)
{
	g_autofree char *typed = g_ascii_strdown(word, -1);
	size_t least = strlen(typed) / 2 + 1;
	const char *best = NULL;

	for (size_t i = 0; i < known->len; i++) {
		const char *name = known->pdata[i];
		bool is_part =
			strlen(typed) > 2 && (strstr(name, typed) || g_str_has_prefix(typed, name));
		size_t distance = MIN(edit_distance(typed, name), is_part ? 2 : SIZE_MAX);

		if (distance < least || (is_part && !best)) {
			least = distance;
			best = name;
		}
	}
	return best;
}

bool usage_fail_unknown(GError **error, const char *kind, const char *prefix, const char *word,
			GPtrArray *known)
{
	const char *meant = nearest(word, known);

	if (!meant)
		return usage_fail(error, "unknown %s '%s%s': see `ckptfs help`", kind, prefix,
				  word);
	return usage_fail(error, "unknown %s '%s%s': did you mean '%s%s'?", kind, prefix, word,
			  prefix, meant);
}
