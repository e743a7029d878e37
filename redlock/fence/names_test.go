package fence_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/fence"
)

type constructor func(table, keyColumn, markColumn string) (*fence.Table[int], error)

func requireRefused(t *testing.T, newTable constructor, badHere ...string) {
	for _, bad := range append(badHere, "", " ", "a\x00b", "a.b.c", "a.") {
		for _, names := range [][3]string{{bad, "id", "mark"}, {"t", bad, "mark"}, {"t", "id", bad}, {"t", "id", "id"}} {
			_, err := newTable(names[0], names[1], names[2])
			require.ErrorIs(t, err, redlock.ErrConfig, "%q", names)
		}
	}
}

func TestBadPostgresNames(t *testing.T) {
	t.Parallel()
	requireRefused(t, fence.NewTable[int], `a"b`, strings.Repeat("n", 64), strings.Repeat("é", 32))
	_, err := fence.NewTable[int](strings.Repeat("n", 63), "id", "ID")
	require.NoError(t, err)
}

func TestBadMySQLNames(t *testing.T) {
	t.Parallel()
	requireRefused(t, fence.NewMySQLTable[int], "a`b", strings.Repeat("n", 65))
	_, err := fence.NewMySQLTable[int]("t", "id", "ID")
	require.ErrorContains(t, err, "both the key and the mark")
	_, err = fence.NewMySQLTable[int](strings.Repeat("é", 64), "id", "mark")
	require.NoError(t, err)
}
