package postgres_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quorate/quorate/internal/testbed/postgres"
)

func TestABadSettingIsNamed(t *testing.T) {
	t.Parallel()
	_, err := postgres.Start(t.Context(), "no_such_setting=1")
	require.ErrorContains(t, err, "no_such_setting")
}
