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

// forceAdvice is given wherever a revocation makes the user wait.
const forceAdvice = "for a holder that is known to be dead, --force frees the name at once"

// revoker is one use of `redlock revoke`.
type revoker struct {
	*deployment
	patience duration
	force    bool
}

func revokeCommand(d *deployment) *cobra.Command {
	r := &revoker{deployment: d}
	cmd := &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a lock from its holders",
		Long: `End every present hold on NAME, and wait until the holders have unlocked or their
validity has ended. That takes up to one TTL. The exit status is 1 if there was
nothing to revoke, and 75 if a holder is still there when the wait is over.

--force frees the name at once. It is for holders that you know to be dead: one that
is alive works on until its next renewal, and so there may be a second holder.`,
		Example: `  redlock revoke deploy && redlock run deploy -- ./rollback.sh
  redlock revoke --best-effort --force import  # its holder had --ttl 1d, and was killed`,
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: d.completeNames,
		RunE:              d.connected(r.run),
	}
	cmd.Flags().VarP(&r.patience, "wait", "w", "fail if the holders have not gone in this many `seconds`")
	cmd.Flags().BoolVar(&r.force, "force", false, "free the name at once, at the risk of a second holder")
	return cmd
}

func (r *revoker) run(ctx context.Context, args []string) error {
	name := args[0]
	if err := r.checkNamesToInspect(ctx, name); err != nil {
		return err
	}
	if r.patience.given && r.patience.value == 0 {
		return errors.New("--wait must be above 0, since revoking takes time")
	}
	if r.patience.given {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, r.patience.value)
		defer cancel()
	}
	revoke, outcome := r.revokeAndWait, ". The hold has ended."
	if r.force {
		revoke, outcome = r.revokeByForce, " by force."
	}
	holders, err := revoke(ctx, name)
	if errors.Is(err, redlock.ErrHeld) {
		return &exitError{code: exitStillHeld, cause: err}
	}
	if err != nil {
		return adviseMode(err)
	}
	if len(holders) == 0 {
		return r.nothingToRevoke(ctx, name)
	}
	out := newPage()
	for _, h := range holders {
		out.line(plain, "Revoked %s from %s (token %d)%s", name, h.Label, h.Token, outcome)
	}
	return out.print()
}

func (r *revoker) revokeAndWait(ctx context.Context, name string) ([]redlock.Holder, error) {
	notice := time.AfterFunc(revokeNoticeAfter, func() { r.sayHowLong(ctx, name) })
	defer notice.Stop()
	holders, err := r.client.Revoke(ctx, name)
	if errors.Is(err, redlock.ErrHeld) {
		err = fmt.Errorf("%w; %s", err, forceAdvice)
	}
	return holders, err
}

// sayHowLong explains the wait, which for a best-effort lock may last a day.
func (r *revoker) sayHowLong(ctx context.Context, name string) {
	info, _ := r.client.Inspect(ctx, name) // without an answer there are no holders, and the time stays vague
	var left time.Duration
	for _, h := range info.Holders {
		if h.Revoked {
			left = max(left, h.Left)
		}
	}
	howLong := "one TTL"
	if left > 0 {
		howLong = brief(left).String()
	}
	say("%q: waiting for its holders to go, which takes up to %s; %s", name, howLong, forceAdvice)
}

// revokeByForce warns after an error too, as the name may have been freed all the same.
func (r *revoker) revokeByForce(ctx context.Context, name string) ([]redlock.Holder, error) {
	holders, err := r.client.ForceRevoke(ctx, name)
	if len(holders) > 0 {
		say("%q: there may now be a second holder: one that is still alive works on until its next renewal", name)
	}
	return holders, err
}

func (r *revoker) nothingToRevoke(ctx context.Context, name string) error {
	why := "nobody holds it"
	if info, _ := r.client.Inspect(ctx, name); info.Foreign {
		why = "its key is not Quorate's, and is left alone; if the name begins with a prefix, give that as --prefix"
	}
	return &exitError{code: exitFailure, cause: fmt.Errorf("%q: nothing to revoke: %s", name, why)}
}
