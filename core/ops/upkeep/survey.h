/*
 * Marks, for every chunk that a root reaches, one copy and the copies that decode it. While
 * nobody else retires a pack, the marked copies are enough to read everything. For one thread.
 */
#pragma once
#include "core/index/resolver.h"
#include "core/ops/progress.h"
#include "core/ops/repo.h"

enum ck_mark {
	CK_MARK_KEPT = 1 << 0,
	CK_MARK_USED = 1 << 1,	 /* by a file or directory, not only as a base */
	CK_MARK_NEWEST = 1 << 2, /* used by the newest checkpoint of a directory */
};

typedef struct ck_survey ck_survey;

ck_survey *ck_survey_new(ck_repo *repo, size_t memory, struct ck_progress *progress);
void ck_survey_free(ck_survey *survey);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_survey, ck_survey_free)

/* Marks what the log's head reaches: only what is new, unless the marks no longer hold. */
bool ck_survey_update(ck_survey *survey, GError **error);
/* The same for `head`, but fails with EAGAIN where it would have to start over. */
bool ck_survey_extend(ck_survey *survey, const struct ck_head *head, GError **error);
/* Makes the next update start over, so that what has become needless loses its marks. */
void ck_survey_reset(ck_survey *survey);
/* A fold moves marked copies into new packs, where they have no marks. After one, this resets. */
void ck_survey_cover_all_packs(ck_survey *survey);
/* After a commit that retired packs on the word of these marks, which therefore still hold. */
void ck_survey_note_retirement(ck_survey *survey);
/* Only for a dry run: leaves unmarked what was deleted before then, as if it had expired. */
void ck_survey_ignore_trash(ck_survey *survey, int64_t before);

uint8_t ck_survey_marks(ck_survey *survey, const struct ck_chunk *copy);
/* Stored bytes of the marked copies that only the trash needs. */
uint64_t ck_survey_trash_bytes(const ck_survey *survey);
