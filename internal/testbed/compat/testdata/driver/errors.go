package driver

import (
	"errors"
	"fmt"
	"strings"

	"github.com/quorate/quorate/redlock"
	"github.com/quorate/quorate/redlock/cache"
	"github.com/quorate/quorate/redlock/fence"
	"github.com/quorate/quorate/redlock/stock"
)

// An error travels as text, which a version may reword. So it begins with the names
// of the errors that it matches.
var namedErrors = map[string]error{
	"ErrHeld":      redlock.ErrHeld,
	"ErrNoQuorum":  redlock.ErrNoQuorum,
	"ErrLost":      redlock.ErrLost,
	"ErrConfig":    redlock.ErrConfig,
	"ErrNotFound":  cache.ErrNotFound,
	"ErrStale":     fence.ErrStale,
	"ErrSoldOut":   stock.ErrSoldOut,
	"ErrMismatch":  stock.ErrMismatch,
	"ErrGivenBack": stock.ErrGivenBack,
	"ErrNoOrder":   stock.ErrNoOrder,
}

func encodeError(err error) error {
	if err == nil {
		return nil
	}
	var names []string
	for name, named := range namedErrors {
		if errors.Is(err, named) {
			names = append(names, name)
		}
	}
	return fmt.Errorf("%s: %w", strings.Join(names, " "), err)
}

// DecodeError makes a command's error match, with errors.Is, what it matched in the driver.
func DecodeError(err error) error {
	if err == nil {
		return nil
	}
	names, _, _ := strings.Cut(err.Error(), ":")
	for name := range strings.FieldsSeq(names) {
		err = errors.Join(err, namedErrors[name])
	}
	return err
}
