package bedtest

import (
	"testing"

	"github.com/quorate/quorate/internal/testbed"
)

// CA makes a private certificate authority.
func CA(t testing.TB) *testbed.CA {
	t.Helper()
	ca, err := testbed.NewCA(t.TempDir())
	must(t, err)
	return ca
}

// Issue makes a certificate for a server at those hosts, or for a client.
func Issue(t testing.TB, ca *testbed.CA, hosts ...string) testbed.KeyPair {
	t.Helper()
	pair, err := ca.Issue(hosts...)
	must(t, err)
	return pair
}
