/* The store's pure parts: addresses, signatures, AWS's files and servers' replies. */
#include "core/store/aws_config.h"
#include "core/store/hdfs_reply.h"
#include "core/store/s3_checksum.h"
#include "core/store/s3_reply.h"
#include "core/store/sigv4.h"
#include "core/store/url.h"
#include "core/util/clock.h"

static GBytes *bytes_of(const char *text)
{
	return g_bytes_new_static(text, strlen(text));
}

static void test_urls(void)
{
	const char *good[][3] = {
		{"/srv/a b", NULL, "/srv/a b"},
		{"backup:2", NULL, "backup:2"},
		{"./s3://odd", NULL, "./s3://odd"},
		{"file:///srv/a%20b", NULL, "/srv/a b"},
		{"s3://bucket", "bucket", ""},
		{"S3://bucket//a%20+ b//c/", "bucket", "a%20+ b/c"},
		{"webhdfs://a:1,[::1]:2/x", "a:1,[::1]:2", "x"},
	};
	const char *bad[] = {
		"",
		"s3://",
		"s3:/bucket",
		"s3:bucket",
		" s3://bucket",
		"s3://key:hush@bucket/a",
		"s3://b/a/../c",
		"s3://b/a\r",
		"s3://b/\xff",
		"hdfs://host/a",
		"file://host/a",
		"https://host/b",
	};

	for (size_t i = 0; i < G_N_ELEMENTS(good); i++) {
		g_auto(ck_url) url = {0};

		g_assert_true(ck_url_parse(good[i][0], &url, NULL));
		g_assert_cmpstr(url.authority, ==, good[i][1]);
		g_assert_cmpstr(url.path, ==, good[i][2]);
	}
	for (size_t i = 0; i < G_N_ELEMENTS(bad); i++) {
		g_auto(ck_url) url = {0};
		g_autoptr(GError) error = NULL;

		g_assert_false(ck_url_parse(bad[i], &url, &error));
		g_assert_error(error, CK_ERROR, EINVAL);
		g_assert_null(strstr(error->message, "hush"));
	}
}

/* The examples of "Signature Calculations for the Authorization Header" in S3's API reference. */
static void test_signatures(void)
{
	const struct {
		const char *method, *target, *body, *headers[2], *signature;
	} examples[] = {
		{"GET",
		 "/test.txt",
		 "",
		 {"range: bytes=0-9"},
		 "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"},
		{"PUT",
		 "/test%24file.text",
		 "Welcome to Amazon S3.",
		 {"x-amz-storage-class: REDUCED_REDUNDANCY", "date: Fri, 24 May 2013 00:00:00 GMT"},
		 "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd"},
		{"GET",
		 "/?lifecycle=",
		 "",
		 {NULL},
		 "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"},
		{"GET",
		 "/?max-keys=2&prefix=J",
		 "",
		 {NULL},
		 "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"},
	};
	const ck_aws_keys keys = {.id = "AKIAIOSFODNN7EXAMPLE",
				  .secret = "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};

	for (size_t i = 0; i < G_N_ELEMENTS(examples); i++) {
		g_autofree char *url = g_strconcat("https://examplebucket.s3.amazonaws.com",
						   examples[i].target, NULL);
		g_autoptr(GPtrArray) headers = g_ptr_array_new_with_free_func(g_free);
		g_autoptr(GBytes) body = bytes_of(examples[i].body);
		struct ck_sigv4_request request = {examples[i].method,
						   url,
						   "us-east-1",
						   "s3",
						   body,
						   .time = 1369353600 * CK_SECOND};

		for (size_t j = 0; j < 2 && examples[i].headers[j]; j++)
			g_ptr_array_add(headers, g_strdup(examples[i].headers[j]));
		ck_sigv4_sign(&request, &keys, headers);
		g_assert_cmpstr(strrchr(headers->pdata[headers->len - 1], '=') + 1, ==,
				examples[i].signature);
	}
}

static void test_checksums(void)
{
	g_autoptr(GBytes) digits = bytes_of("123456789");
	g_autofree char *md5 = ck_s3_md5(digits);
	g_autofree char *crc = ck_s3_crc32c(digits);

	g_assert_cmpstr(md5, ==, "JfnnlDI7RTiF9RgfG2JNCw==");
	if (crc)
		g_assert_cmpstr(crc, ==, "4waSgw=="); /* 0xe3069283 */
}

static void test_profiles(void)
{
	g_autoptr(ck_aws_config) config = ck_aws_config_new();
	g_autoptr(GError) error = NULL;
	const char *text =
		"; notes\r\n[ profile  work ] # mine\r\n  Region: eu-west-1 \r\n"
		"  s3 =\r\n    addressing_style = path\r\n  aws_session_token = \"a#b==\" # new\r\n"
		"credential_process = \"/my tools/get\" --tag ' #1'\r\nempty =\r\nlast=1";

	g_assert_true(ck_aws_config_parse(config, text, NULL));
	g_assert_cmpstr(ck_aws_config_get(config, "work", "region"), ==, "eu-west-1");
	g_assert_cmpstr(ck_aws_config_get(config, "work", "s3.addressing_style"), ==, "path");
	g_assert_cmpstr(ck_aws_config_get(config, "work", "aws_session_token"), ==, "a#b==");
	g_assert_cmpstr(ck_aws_config_get(config, "work", "credential_process"), ==,
			"\"/my tools/get\" --tag ' #1'");
	g_assert_null(ck_aws_config_get(config, "work", "empty"));

	g_assert_true(ck_aws_config_parse(config, "[work]\nregion=other\n", NULL));
	g_assert_cmpstr(ck_aws_config_get(config, "work", "region"), ==, "other");
	g_assert_cmpstr(ck_aws_config_get(config, "work", "last"), ==, "1");

	g_assert_false(ck_aws_config_parse(config, "[work]\n\nhush\n", &error));
	g_assert_true(g_str_has_prefix(error->message, "line 3 "));
	g_assert_null(strstr(error->message, "hush"));
}

static ck_http_reply reply_of(long status, const char *type, const char *body)
{
	ck_http_reply reply = {status, g_hash_table_new(g_str_hash, g_str_equal), bytes_of(body),
			       false};

	g_hash_table_insert(reply.headers, "content-type", (char *)type);
	return reply;
}

#define S3(code) "application/xml", "<Error><Code>" code "</Code></Error>"
#define JAVA(name, class, message)                                                                 \
	"application/json", "{\"RemoteException\":{\"exception\":\"" name                          \
			    "\",\"javaClassName\":\"a." class "\",\"message\":\"" message "\"}}"

static void test_errors(void)
{
	const struct {
		bool (*fail)(const ck_http_reply *reply, GError **error);
		long status;
		const char *type, *body;
		int code;
	} cases[] = {
		{ck_s3_fail, 404, S3("NoSuchKey"), ENOENT},
		{ck_s3_fail, 404, S3("NoSuchKex"), EAGAIN},
		{ck_s3_fail, 404, S3("NoSuchBucket"), EHOSTUNREACH},
		{ck_s3_fail, 404, "text/html", "<h1>Not Found</h1>", EIO},
		{ck_s3_fail, 200, S3("NoSuchKey"), EAGAIN},
		{ck_s3_fail, 403, S3("AccessDenied"), EACCES},
		{ck_s3_fail, 409, S3("ConditionalRequestConflict"), EAGAIN},
		{ck_s3_fail, 412, "application/xml", "<Err", EEXIST},
		{ck_s3_fail, 400, S3("InvalidStorageClass"), EIO},
		{ck_s3_fail, 429, "text/plain", "", EAGAIN},
		{ck_s3_fail, 507, S3("XMinioStorageFull"), ENOSPC},
		{ck_s3_read_deletion, 200, "application/xml",
		 "<DeleteResult><Error><Code>AccessDenied</Code></Error></DeleteResult>", EACCES},
		{ck_hdfs_fail, 404, JAVA("FileNotFoundException", "FileNotFoundException", ""),
		 ENOENT},
		{ck_hdfs_fail, 404, JAVA("FileNotFoundException", "FileNotFoundExceptiom", ""),
		 EAGAIN},
		{ck_hdfs_fail, 404, "text/html", "<h1>Not Found</h1>", EIO},
		{ck_hdfs_fail, 403, JAVA("SafeModeException", "SafeModeException", ""), EAGAIN},
		{ck_hdfs_fail, 403,
		 JAVA("SecurityException", "SecurityException", "InvalidToken: StandbyException"),
		 EAGAIN},
		{ck_hdfs_fail, 500, JAVA("AccessControlException", "AccessControlException", ""),
		 EACCES},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(ck_http_reply) reply =
			reply_of(cases[i].status, cases[i].type, cases[i].body);
		g_autoptr(GError) error = NULL;

		g_assert_false(cases[i].fail(&reply, &error));
		g_assert_error(error, CK_ERROR, cases[i].code);
	}
}

#define LISTING(inside) "<ListBucketResult>" inside "</ListBucketResult>"
#define ENTRY(key, size) "<Contents><Key>" key "</Key><Size>" size "</Size></Contents>"
#define TRUNCATED(value) "<IsTruncated>" value "</IsTruncated>"

static void test_listings(void)
{
	/* A body, and its cursor: "" after the last page, and NULL if it must be refused. */
	const char *cases[][2] = {
		{LISTING(ENTRY("r/a", "1") TRUNCATED("false")), ""},
		{LISTING(ENTRY("r/a+b", "1") TRUNCATED("true")), "start-after=r%2Fa%2Bb"},
		{LISTING("<EncodingType>url</EncodingType>" ENTRY("r/a+b", "1") TRUNCATED("true")),
		 "start-after=r%2Fa%20b"},
		{LISTING(TRUNCATED("true") "<NextContinuationToken>a+/=</NextContinuationToken>"),
		 "continuation-token=a%2B%2F%3D"},
		{LISTING(TRUNCATED("true")), NULL},
		{LISTING(ENTRY("r/a", "1")), NULL},
		{LISTING(ENTRY("r/a", "1") TRUNCATED("trte")), NULL},
		{LISTING(ENTRY("s/a", "1") TRUNCATED("false")), NULL},
		{LISTING(ENTRY("r/a", "-1") TRUNCATED("false")), NULL},
		{LISTING("<KeyCount>2</KeyCount>" ENTRY("r/a", "1") TRUNCATED("false")), NULL},
		{"<ListBucketResult>" TRUNCATED("false"), NULL},
		{"<!DOCTYPE a []>" LISTING(TRUNCATED("false")), NULL},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_auto(ck_http_reply) reply = reply_of(200, "application/xml", cases[i][0]);
		g_autoptr(GError) error = NULL;
		g_auto(ck_page) page = {0};

		ck_page_init(&page);
		if (ck_s3_read_page(&reply, "r/", 2, &page, &error)) {
			g_assert_cmpstr(page.next ? page.next : "", ==, cases[i][1]);
		} else {
			g_assert_null(cases[i][1]);
			g_assert_error(error, CK_ERROR, EAGAIN);
		}
	}
}

static bool is_range(const char *header, uint64_t offset, size_t size)
{
	g_auto(ck_http_reply) reply = reply_of(206, "application/octet-stream", "four");

	g_hash_table_insert(reply.headers, "content-range", (char *)header);

	g_autoptr(GBytes) bytes = ck_s3_read_range(&reply, offset, size, NULL);
	return bytes;
}

static void test_ranges(void)
{
	g_assert_true(is_range("bytes 10-13/100", 10, 4));
	g_assert_true(is_range("bytes 10-13/14", 10, 50));
	g_assert_false(is_range("bytes 10-13/100", 10, 50));
	g_assert_false(is_range("bytes 0-3/100", 10, 4));
}

int main(int argc, char **argv)
{
	g_test_init(&argc, &argv, NULL);
	g_test_add_func("/store/urls", test_urls);
	g_test_add_func("/store/errors", test_errors);
	g_test_add_func("/s3/signatures", test_signatures);
	g_test_add_func("/s3/checksums", test_checksums);
	g_test_add_func("/s3/profiles", test_profiles);
	g_test_add_func("/s3/listings", test_listings);
	g_test_add_func("/s3/ranges", test_ranges);
	return g_test_run();
}
