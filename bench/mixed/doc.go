// Package mixed tests Quorate and redsync side by side on the same masters.
package mixed
