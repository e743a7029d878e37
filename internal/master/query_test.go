package master

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAQueryThatWouldBeReadInPartIsRefused(t *testing.T) {
	for _, address := range []string{
		"redis://user:7731?secret=a;b@127.0.0.1:6379",
		"redis://127.0.0.1:6379?auth=a;b&secret=c",
		"redis://127.0.0.1:6379?db=1;dial_timeout=1s",
		"redis+sentinel://127.0.0.1:26379?master_name=m&password=secret%",
	} {
		_, err := Access{}.Parse(address)
		require.ErrorContains(t, err, "a ; or a stray %", address)
		require.NotContains(t, err.Error(), "secret")
	}
}
