#include "tools/checkpoints.h"
#include "core/util/clock.h"
#include "tools/output.h"

static const char *wholeness(const struct ck_seal *seal)
{
	return seal->state == CK_PARTIAL ? "partial" : "sealed";
}

const char *checkpoint_state(const struct ck_seal *seal)
{
	return seal->pinned ? "pinned" : wholeness(seal);
}

json_t *checkpoint_json(const struct ck_checkpoint *checkpoint)
{
	const struct ck_seal *seal = &checkpoint->entry->directory.seal;
	json_t *object = json_with_name(json_object(), "name", checkpoint->path);

	json_object_update_new(
		object,
		json_pack("{ss sb sb so sI so so so}", "state", wholeness(seal), "pinned",
			  seal->pinned, "flink", seal->by_flink, "sealed_at", json_time(seal->time),
			  "duration_ms", (json_int_t)(seal->duration / CK_MILLISECOND), "files",
			  json_count(seal->files), "full_bytes", json_count(seal->bytes),
			  "uploaded_bytes", json_count(seal->uploaded)));
	return object;
}
