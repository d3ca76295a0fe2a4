#include "core/format/node.h"

#include <stdatomic.h>

struct counted_node {
	ck_node node;
	atomic_uint references;
};

ck_node *ck_node_new(uint8_t height)
{
	struct counted_node *counted = g_new(struct counted_node, 1);

	counted->node = (ck_node){.height = height, .entries = ck_entries_new()};
	atomic_init(&counted->references, 1);
	return &counted->node;
}

ck_node *ck_node_ref(ck_node *node)
{
	((struct counted_node *)node)->references++;
	return node;
}

void ck_node_unref(ck_node *node)
{
	if (!node || --((struct counted_node *)node)->references)
		return;
	g_ptr_array_unref(node->entries);
	g_free(node);
}

void ck_node_encode_entry(GByteArray *out, uint8_t height, const ck_entry *entry)
{
	if (height == 0) {
		ck_entry_encode(out, entry);
		return;
	}
	ck_wire_put_string(out, ck_span_of_text(entry->name));
	ck_wire_put(out, &entry->content.id, sizeof(entry->content.id));
}

static ck_entry *decode_branch(struct ck_wire *in)
{
	g_autofree char *name = ck_wire_get_text(in, CK_NAME_MAX);
	ck_entry *branch = ck_entry_new(name, 0);

	ck_wire_get(in, &branch->content.id, sizeof(branch->content.id));
	return branch;
}

ck_node *ck_node_decode(struct ck_span bytes, GError **error)
{
	struct ck_wire in = {.rest = bytes};
	g_autoptr(ck_node) node = ck_node_new(ck_wire_get_number(&in, CK_NODE_HEIGHT_MAX));
	const char *previous = "";

	do {
		ck_entry *entry = node->height ? decode_branch(&in) : ck_entry_decode(&in);

		g_ptr_array_add(node->entries, entry);
		ck_wire_require(&in, strcmp(previous, entry->name) < 0);
		previous = entry->name;
	} while (in.rest.size);
	return ck_wire_finish(&in, error) ? g_steal_pointer(&node) : NULL;
}

size_t ck_node_rank(const ck_node *node, const char *name)
{
	size_t low = 0, high = node->entries->len;

	while (low < high) {
		size_t middle = low + (high - low) / 2;
		const ck_entry *entry = node->entries->pdata[middle];

		if (strcmp(entry->name, name) <= 0)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}
