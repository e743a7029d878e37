package elect_test

import (
	"context"
	"fmt"

	"github.com/quorate/quorate/redlock/elect"
	"github.com/quorate/quorate/redlock/redlocktest"
)

func Example() {
	var t exampleT
	defer t.finish()
	ctx, client := context.Background(), redlocktest.New(&t).Client

	elector := elect.New(client, "scheduler", elect.WithID("10.0.0.7:8080"))
	err := elector.Run(ctx, func(ctx context.Context) error {
		// Work until ctx ends. After a loss, Run campaigns and calls this again.
		leader, err := elector.Leader(ctx)
		fmt.Println("the leader is", leader.Label)
		return err
	})
	fmt.Println(err, "/", elector.IsLeader(ctx))
	// Output:
	// the leader is 10.0.0.7:8080
	// <nil> / elect: not the leader
}

func ExampleElector_Watch() {
	var t exampleT
	defer t.finish()
	ctx, client := context.Background(), redlocktest.New(&t).Client

	_ = elect.New(client, "scheduler", elect.WithID("10.0.0.7:8080")).Run(ctx, func(ctx context.Context) error {
		for leader, err := range elect.New(client, "scheduler").Watch(ctx) {
			fmt.Printf("%q %v\n", leader.Label, err)
			if err == nil {
				break // or go on, and send the work to each new leader
			}
		}
		return nil
	})
	// Output: "10.0.0.7:8080" <nil>
}

// exampleT stands in for a *testing.T.
type exampleT []func()

func (*exampleT) Helper()                           {}
func (*exampleT) Fatalf(format string, args ...any) { panic(fmt.Errorf(format, args...)) }
func (t *exampleT) Cleanup(f func())                { *t = append(*t, f) }

func (t *exampleT) finish() {
	for _, cleanup := range *t {
		defer cleanup()
	}
}
