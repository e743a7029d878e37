package once_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/quorate/quorate/internal/testbed/rig"
	"github.com/quorate/quorate/redlock/once"
)

func Example() {
	client, _, stop := rig.ExampleClients()
	defer stop()
	ctx := context.Background()

	for replica := range 3 {
		sendMail := func(context.Context) error {
			if replica == 0 {
				return errors.New("the mail server is down")
			}
			return nil
		}
		ran, err := once.Do(ctx, client, "mail:2027-01-02", func(ctx context.Context) error {
			return sendMail(ctx) // return nil only if the work is done
		})
		fmt.Println(ran, err)
	}
	// Output:
	// true the mail server is down
	// true <nil>
	// false <nil>
}

func ExampleKey() {
	now := time.Date(2027, time.January, 2, 2, 29, 58, 0, time.UTC) // this replica fires 2 s early

	key := once.Key("mail", now, 24*time.Hour, 2*time.Hour+30*time.Minute) // each day at 02:30 UTC
	fmt.Println(key)
	// Output: mail:2027-01-02T02:30:00Z
}
