package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/quorate/quorate/redlock"
)

// revokeNoticeAfter is how long revoke waits before it says what for.
const revokeNoticeAfter = time.Second

func revokeCommand(d *deployment) *cobra.Command {
	var patience duration
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a lock from its holders, safely",
		Long: `End every present hold on NAME, and wait until the holders have unlocked or their
validity has ended. That takes up to one TTL. The exit status is 1 if there was
nothing to revoke, and 75 if a holder is still there when the wait is over.`,
		Example:           "  redlock revoke deploy && redlock run deploy -- ./rollback.sh",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: d.completeNames,
		RunE:              d.connected(func(ctx context.Context, args []string) error { return d.revoke(ctx, args[0], patience) }),
	}
	cmd.Flags().VarP(&patience, "wait", "w", "fail if the holders have not gone in this many `seconds`")
	return cmd
}

func (d *deployment) revoke(ctx context.Context, name string, patience duration) error {
	if err := d.checkNamesToInspect(ctx, name); err != nil {
		return err
	}
	if patience.given && patience.value == 0 {
		return errors.New("--wait must be above 0, since revoking takes time")
	}
	if patience.given {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience.value)
		defer cancel()
	}
	notice := time.AfterFunc(revokeNoticeAfter, func() { say("%q: waiting for its holders to go, which takes up to one TTL", name) })
	holders, err := d.client.Revoke(ctx, name)
	notice.Stop()
	if errors.Is(err, redlock.ErrHeld) {
		return &exitError{code: exitStillHeld, cause: err}
	}
	if err != nil {
		return adviseMode(err)
	}
	if len(holders) == 0 {
		why := errors.New("nobody holds it")
		if info, _ := d.client.Inspect(ctx, name); info.Foreign {
			why = errors.New("its key is not Quorate's, and is left alone")
		}
		return &exitError{code: exitFailure, cause: fmt.Errorf("%q: nothing to revoke: %w", name, why)}
	}
	out := newPage()
	for _, h := range holders {
		out.line(plain, "Revoked %s from %s (token %d). The hold has ended.", name, h.Label, h.Token)
	}
	return out.print()
}
