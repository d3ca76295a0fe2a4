/* One entry of the log: a new root, and changes to everything else in the state. */
#pragma once
#include "core/format/pack.h"

#define CK_LOG "log"
#define CK_BASE "base"
#define CK_COMMIT_MAX (64 * CK_MIB)
#define CK_HOLDS_MAX (1 << 20)

/* Keeps packs from compaction while a long write goes on. In a commit, it names packs to add. */
struct ck_hold {
	uint64_t id;
	int64_t renewed_at;
	GArray *packs; /* struct ck_pack_id */
};

struct ck_plan {
	uint64_t id;
	int64_t scheduled_at, finished_at;
	uint64_t group_count, pack_count, bytes, gain;
	bool drops_bases;  /* it stores whole the deltas whose bases no file uses any more */
	GPtrArray *groups; /* arrays of struct ck_pack_id; emptied when the plan is finished */
};

/* What writers have done since a survey last looked for something to compact. */
struct ck_activity {
	uint64_t checkpoints;
	uint64_t deleted_bytes;
	uint64_t work_time;
};

struct ck_commit {
	uint64_t seq;
	struct ck_id parent;
	uint64_t writer;
	int64_t time;
	struct ck_id root;
	GArray *added;	   /* struct ck_pack; those with `commit` set are inline */
	GPtrArray *images; /* GBytes of the inline packs, in order; only for encoding */
	GArray *retired;   /* struct ck_pack_id */
	GArray *deleted;   /* retired packs that the state can forget */
	bool fold;	   /* `added` has every chunk of `retired`, so nothing is lost */
	uint64_t barrier;  /* from here on, no pack born before this second may be added */
	GPtrArray *holds;
	GArray *released;     /* ids of holds, as uint64_t */
	struct ck_plan *plan; /* scheduled, or NULL */
	uint64_t finished_plan;
	struct ck_activity activity;
	uint64_t survey_time; /* if not 0, a survey took this long, and the activity starts again */
};

struct ck_log_name {
	char text[32];
};

struct ck_hold *ck_hold_new(uint64_t id);
void ck_hold_free(void *hold);
void ck_holds_encode(GByteArray *out, const GPtrArray *holds);
void ck_holds_decode(struct ck_wire *in, GPtrArray *holds);

struct ck_plan *ck_plan_new(void);
struct ck_plan *ck_plan_copy(const struct ck_plan *plan);
void ck_plan_free(struct ck_plan *plan);
typedef struct ck_plan ck_plan;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_plan, ck_plan_free)
void ck_plan_encode(GByteArray *out, const struct ck_plan *plan);
struct ck_plan *ck_plan_decode(struct ck_wire *in);

void ck_activity_encode(GByteArray *out, const struct ck_activity *activity);
struct ck_activity ck_activity_decode(struct ck_wire *in);

struct ck_commit *ck_commit_new(void);
void ck_commit_free(struct ck_commit *commit);
typedef struct ck_commit ck_commit;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ck_commit, ck_commit_free)
/* `image` is the whole pack if it goes inline, or NULL if it is in the store already. */
void ck_commit_add_pack(struct ck_commit *commit, const struct ck_pack *pack, GBytes *image);
size_t ck_commit_inline_size(const struct ck_commit *commit);
bool ck_commit_adds_pack(const struct ck_commit *commit, const struct ck_pack_id *id);

/* CK_LOG or CK_BASE, and a number. */
struct ck_log_name ck_log_name(const char *folder, uint64_t seq);
bool ck_log_name_parse(const char *folder, const char *name, uint64_t *seq);

/* The object starts with the commit's hash, of all that follows it. */
GBytes *ck_commit_seal(const struct ck_identity *identity, const struct ck_commit *commit);
struct ck_commit *ck_commit_open(const struct ck_identity *identity, uint64_t seq, GBytes *object,
				 GError **error);
/* The record inside; `images_offset` is where in the object the inline packs begin. */
struct ck_commit *ck_commit_decode(struct ck_span record, uint32_t images_offset, GError **error);
