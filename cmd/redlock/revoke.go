package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
)

func revokeCommand(d *deployment) *cobra.Command {
	return &cobra.Command{
		Use:   "revoke NAME",
		Short: "Take a lock from its holders, safely",
		Long: `Make every present hold on NAME unrenewable. The name is free once the holders
have unlocked or their validity has ended, never sooner. The exit status is 1 if
there was nothing to revoke.`,
		Example:           "  redlock revoke deploy && redlock run deploy -- ./rollback.sh",
		Args:              cobra.ExactArgs(1),
		ValidArgsFunction: d.completeNames,
		RunE:              d.connected(func(ctx context.Context, args []string) error { return d.revoke(ctx, args[0]) }),
	}
}

func (d *deployment) revoke(ctx context.Context, name string) error {
	if err := checkNames(name); err != nil {
		return err
	}
	holders, err := d.client.Revoke(ctx, name)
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
		out.line(plain, "Revoked %s from %s (token %d). The hold ends within one TTL.", name, h.Label, h.Token)
	}
	return out.print()
}
