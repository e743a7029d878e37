// Package docker holds the master's image and a Compose file with five masters.
package docker

import "embed"

// Image is the build context of the master's image.
//
//go:embed Dockerfile redis.conf
var Image embed.FS
