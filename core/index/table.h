/* The index's rows in the local database. One thread at a time may add or remove. */
#pragma once
#include "core/format/pack.h"
#include "core/index/kv.h"

void ck_table_add_pack(ck_kv *kv, const struct ck_pack *pack, const GArray *chunks);
void ck_table_remove_pack(ck_kv *kv, const struct ck_pack_id *id);
/* As struct ck_pack_id. */
GArray *ck_table_list_packs(ck_kv *kv);
GArray *ck_table_pack_chunks(ck_kv *kv, const struct ck_pack_id *id);
GArray *ck_table_copies(ck_kv *kv, const struct ck_id *id);
bool ck_table_similar(ck_kv *kv, enum ck_side side, uint32_t key, struct ck_id *id);
