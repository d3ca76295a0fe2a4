/* The shared half of the write pipeline: open packs, their uploads, and commits. Thread-safe. */
#pragma once
#include "core/data/claim.h"
#include "core/data/reader.h"

struct ck_writer_options {
	bool deltas;
	unsigned uploads;
	unsigned fold_every;
};

ck_writer *ck_writer_new(ck_reader *reader, const struct ck_writer_options *options);
/* After every claim and stream is gone. What is unpublished is lost. */
void ck_writer_free(ck_writer *writer);
const struct ck_data *ck_writer_data(const ck_writer *writer);

/* Stored bytes that are accepted but not yet in the store. */
uint64_t ck_writer_pending_bytes(ck_writer *writer);
/* Commits all that streams have stored, under holds, so that it can be read and resumed from. */
bool ck_writer_publish(ck_writer *writer, GError **error);
