/* Reads the input as the body of each reply that S3, WebHDFS or a source of keys can give. */
#include "core/store/aws_sources.h"
#include "core/store/hdfs_reply.h"
#include "core/store/s3_reply.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_auto(ck_http_reply) reply = {200, g_hash_table_new(g_str_hash, g_str_equal),
				       g_bytes_new_static(data, size), false};
	g_auto(ck_page) s3_page = {0}, hdfs_page = {0};
	g_auto(ck_aws_keys) json_keys = {0}, xml_keys = {0};

	ck_page_init(&s3_page);
	ck_page_init(&hdfs_page);
	ck_s3_read_page(&reply, "repo/", strlen("repo/"), &s3_page, NULL);
	ck_s3_read_deletion(&reply, NULL);
	ck_hdfs_read_page(&reply, "log", &hdfs_page, NULL);
	ck_hdfs_read_boolean(&reply, &(bool){false}, NULL);
	ck_hdfs_read_length(&reply, &(uint64_t){0}, NULL);
	if (ck_aws_keys_from_json(reply.body, &json_keys, NULL))
		g_assert_true(json_keys.id && json_keys.secret && json_keys.expiry >= 0);
	ck_aws_keys_from_xml(reply.body, "AssumeRole", &xml_keys, NULL);

	reply.status = 400;
	g_free(ck_s3_proposed_region(&reply));
	ck_s3_refuses_keys(&reply);
	ck_hdfs_fail(&reply, NULL);
	return 0;
}
