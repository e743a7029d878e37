package master

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzParse puts noise around a password. Its corpus is seeded, so that a plain run is a quick one.
func FuzzParse(f *testing.F) {
	const secret = "hunter2"
	forms := []string{
		"redis://user:PW@host:6379/0", "rediss://:PW@host", " REDIS://user:PW@host:port", "user:PW@host:6379", ":PW@host",
		"unix://user:PW@/run/redis.sock", "http://user:PW@host", "redis:/user:PW@host", "redis://host:6379?password=PW",
		"redis://user:PW@host?dial_timeout=soon", "redis+cluster://user:PW@host:7000?addr=other:7000",
		"redis+sentinel://user:PW@host:26379?master_name=m", "redis+sentinel://host:26379?master_name=m&password=PW",
		"valkeys+sentinel://:PW@host?tls_verify_node_host=true&master_name=m",
		// These have a password with characters that should have been percent-encoded.
		"redis://user:1?a=1&PW=2@host", "redis+sentinel://host?master_name=m&password=a&PW=2", "redis://host?auth=a&PW=2",
		// These have a slip beside the password.
		"redis+sentinel://host?master_name=m?password=PW", "redis+sentinel://host?master_name=m,password=PW",
		"redis://host&password=PW", "unix:///run/redis.sock&password=PW",
	}
	pieces := []string{"", "/", "?", "#", "%", "%zz", "@", ":", " ", "=", "&", ",", "[", "]", "1", "\n", "://"}
	rng := rand.New(rand.NewPCG(3, 0))
	noise := func() string { return pieces[rng.IntN(len(pieces))] + pieces[rng.IntN(2)*rng.IntN(len(pieces))] }
	for range 2400 {
		f.Add(noise(), noise())
	}
	f.Fuzz(func(t *testing.T, before, behind string) {
		for _, form := range forms {
			address := strings.Replace(form, "PW", before+secret+behind, 1)
			source, err := Access{}.Parse(address)
			shown := fmt.Sprint(err)
			// With enough noise of its own, a password can make a URL whose host it is.
			if len(before+behind) <= 6 {
				shown += source.Name
			}
			require.NotContains(t, shown, secret, "%q", address)
		}
	})
}

func TestParseNamesAMasterByItsAddress(t *testing.T) {
	t.Parallel()
	for address, name := range map[string]string{
		" host:6380 ":                         "host:6380",
		"[::1]:6380":                          "[::1]:6380",
		"Redis://user:p%2Fw@host/3":           "host:6379",
		"rediss://:pw@host:1":                 "host:1",
		"unix://user:pw@/run/redis.sock":      "/run/redis.sock",
		"valkey://host":                       "host:6379",
		" ValkeyS://:pw@host:1":               "host:1",
		"valkey+cluster://a:1,b:2":            "cluster@a:1",
		"valkey+sentinel://a:1?master_name=m": "m@a:1",

		"redis://host?family=0":                       "host:6379",
		"redis://host/1?protocol=3&family=6":          "host:6379",
		"redis+cluster://a:1?family=4":                "cluster@a:1",
		"redis+sentinel://a:1?family=0&master_name=m": "m@a:1",
	} {
		source, err := Access{}.Parse(address)
		require.NoError(t, err, address)
		require.Equal(t, name, source.Name)
	}
	for _, address := range []string{"", "host", "redis://", "redis://host:0", "redis://host:70000", "a:1,b:2", "redis://host/db"} {
		_, err := Access{}.Parse(address)
		require.Error(t, err, address)
	}
}

func TestParseNamesThePartToMend(t *testing.T) {
	t.Parallel()
	for address, part := range map[string]string{
		"unix+cluster:///run/redis.sock":                                  "scheme",
		"valkey+ring://host":                                              "scheme",
		"redis://host?password=pw":                                        "before the host",
		"redis+cluster://host?username=ann":                               "before the host",
		"redis+sentinel://host?master_name=m&password=p&w":                "&",
		"redis+sentinel://host?master_name=m&tls_verify_node_host=true":   "a URL with TLS",
		"rediss+sentinel://host?master_name=m&tls_verify_node_host=maybe": "true or false",

		"redis://user:pw.host:6379":                "an @ must follow a password",
		"redis://user:pw:host:6379":                "an @ must follow a password",
		"redis+cluster://a:1?addr=b:2?password=pw": "password= in the wrong place",
		"redis+sentinel://a:1,b:?master_name=m":    "not host:port",

		"redis://host/one?protocol=3":                       "path is no database number",
		"redis://host?protocol=3&socket_timeout=5":          `option "socket_timeout"`,
		"redis://host?dial_timeout=soon":                    `option "dial_timeout"`,
		"unix:///run/redis.sock?timeout=1":                  `option "timeout"`,
		"redis+cluster://host?db=1":                         `option "db"`,
		"redis+sentinel://host?master_name=m&role=master":   `option "role"`,
		"redis://host?ssl=true":                             "TLS comes from rediss://",
		"redis://host?skip_verify=true":                     "TLS comes from rediss://",
		"rediss://:pw@host?ssl_cert_reqs=none":              "--cacert",
		"redis+sentinel://host?master_name=m&password=p&w=": "part of a password",
	} {
		_, err := Access{}.Parse(address)
		require.ErrorContains(t, err, part, address)
	}
}
