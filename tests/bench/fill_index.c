/* Gives a repository the index of a far larger one: many packs, of chunks that are tiny. */
#include "core/data/commit.h"
#include "core/data/outbox.h"
#include "core/format/checksum.h"
#include "core/ops/repo.h"
#include "core/util/clock.h"
#include "core/util/random.h"

#include <stdio.h>

#define PACKS_PER_COMMIT 64

static bool add_pack(ck_repo *repo, ck_outbox *outbox, size_t chunks, GError **error)
{
	uint64_t home = ck_clock_wall(), first = ck_random_u64();
	uint32_t cut = 0;

	for (size_t i = 0; i < chunks; i++) {
		uint64_t plain = first + i;
		uint64_t checksum = ck_checksum(&plain, sizeof(plain));
		struct ck_outgoing item = {
			.chunk.id =
				ck_keys_identify(repo->data.identity.keys, &plain, sizeof(plain)),
			.chunk.place = {.home = home,
					.offset = i * sizeof(plain),
					.size = sizeof(plain),
					.checksum = checksum},
			.chunk.similar = {cut, checksum},
			.payload = {(uint8_t *)&plain, sizeof(plain)},
		};

		ck_outbox_put(outbox, CK_KIND_DATA, &item, 1);
		cut = checksum;
	}
	return ck_outbox_flush(outbox, false, error);
}

static bool load(void *outbox, const struct ck_head *head, struct ck_commit *commit, GError **error)
{
	return ck_outbox_load_all(outbox, commit, error);
}

static bool add_packs(ck_repo *repo, size_t packs, size_t chunks, GError **error)
{
	g_autoptr(ck_outbox) outbox = ck_outbox_new(&repo->data, 1, NULL, NULL);

	for (size_t i = 0; i < packs; i++)
		if (!add_pack(repo, outbox, chunks, error))
			return false;
	return ck_writer_commit(repo->writer,
				&(struct ck_proposal){.build = load, .context = outbox}, error);
}

int main(int argc, char **argv)
{
	if (argc != 5) {
		fprintf(stderr, "usage: fill-index REPOSITORY CACHE PACKS CHUNKS-PER-PACK\n");
		return 2;
	}

	struct ck_repo_options options = {
		.url = argv[1], .cache.directories = (const char *[]){argv[2], NULL}, .cores = 2};
	size_t packs = strtoul(argv[3], NULL, 10), chunks = strtoul(argv[4], NULL, 10);
	g_autoptr(GError) error = NULL;
	g_autoptr(ck_repo) repo = ck_repo_open(&options, &error);

	for (size_t done = 0; done < packs && !error; done += PACKS_PER_COMMIT)
		add_packs(repo, MIN(packs - done, PACKS_PER_COMMIT), chunks, &error);
	if (error)
		fprintf(stderr, "fill-index: %s\n", error->message);
	return error != NULL;
}
