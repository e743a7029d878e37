package main

import (
	"os"
	"sync/atomic"
)

// following reads a secret from its files, and returns a function that reads it again at each
// call. A job may outlast the secret that it began with, and must still be able to connect.
//
// Only the first reading can fail. While files are being replaced, one may be missing or empty,
// or a certificate may be ahead of its key. The last good secret is then the one most likely to work.
func following[Secret any](read func() (Secret, error), files ...*fileSetting) (current func() Secret, err error) {
	first, err := read()
	if err != nil {
		return nil, err
	}
	var lastGood atomic.Pointer[Secret]
	lastGood.Store(&first)
	return func() Secret {
		if !areRegular(files) {
			return *lastGood.Load()
		}
		secret, err := read()
		if err != nil {
			return *lastGood.Load()
		}
		lastGood.Store(&secret)
		return secret
	}, nil
}

// areRegular reports whether files can be read again. A pipe or a terminal would block, or give up input that is the command's.
func areRegular(files []*fileSetting) bool {
	for _, file := range files {
		info, err := os.Stat(file.path())
		if err != nil || !info.Mode().IsRegular() {
			return false
		}
	}
	return true
}
