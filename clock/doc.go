// Package clock is the time arithmetic of a Redlock client: how long a lease may be trusted, what time the
// masters agree on, and whether one of their clocks has jumped. It reads no clock, so every instant is an
// argument.
//
// A vote expires by its master's clock, while the lease that rests on it ends by the client's. The invariant is
// that the lease ends first. The clocks need not show the same time for that. They only have to run at nearly
// the same rate, and the difference that is allowed is called the drift. A change that drift cannot explain, as
// when someone sets a clock, is called a step. This package detects steps, and package safety says what a
// client does about them.
//
// Read validity.go first, which turns a TTL into the end of a lease. Then read tracker.go, which follows one
// master's clock from the times in its replies.
package clock
