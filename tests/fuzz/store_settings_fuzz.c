/* Reads the input as what users type: a repository's address, and AWS's shared files. */
#include "core/store/aws_config.h"
#include "core/store/url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	g_autofree char *text = g_strndup((const char *)data, size);
	g_autoptr(ck_aws_config) config = ck_aws_config_new();
	g_autofree char *endpoint = NULL;
	g_auto(ck_url) url = {0};

	if (ck_url_parse(text, &url, NULL) && url.scheme != CK_SCHEME_DIRECTORY)
		g_assert_true(*url.path != '/' && !strstr(url.path, "/../") &&
			      !strchr(url.authority, '@'));
	if (ck_aws_config_parse(config, text, NULL) &&
	    ck_aws_config_endpoint(config, "default", "s3", &endpoint, NULL) && endpoint)
		g_assert_nonnull(strstr(endpoint, "://"));
	return 0;
}
