package main

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestSplitMasters(t *testing.T) {
	for list, want := range map[string]string{
		" , ":                  "",
		"a:1,b:2, c:3\n\td:4,": "a:1|b:2|c:3|d:4",
		"a:1,,REDIS://b:2,,[::1]:3,unix:///s,c:4":   "a:1|REDIS://b:2|[::1]:3|unix:///s|c:4",
		"redis://:p,w:1,,d@a:1,redis://u:x,@b:2,":   "redis://:p,w:1,,d@a:1|redis://u:x,@b:2",
		"redis://a:1?client_name=x,y,b:2":           "redis://a:1?client_name=x,y|b:2",
		"redis+cluster://:p,w@a:1,b:2,c:3,":         "redis+cluster://:p,w@a:1,b:2,c:3",
		"redis+cluster://a:1,b:2,redis+cluster://c": "redis+cluster://a:1,b:2|redis+cluster://c",

		"redis+sentinel://a:1,b:2?master_name=m,c:3":            "redis+sentinel://a:1,b:2?master_name=m|c:3",
		"redis+sentinel://a:1?master_name=m&password=p,w:1 c:3": "redis+sentinel://a:1?master_name=m&password=p,w:1|c:3",
	} {
		assert.Equal(t, want, strings.Join(splitMasters(list), "|"), list)
	}
}

func FuzzSplitMasters(f *testing.F) {
	for _, list := range []string{"a:1,,b:2 c:3,", "redis://:p,w@a:1,b:2,,", "redis+sentinel://a:1,b:2?password=p,w:1,unix:///s", "://,", ",://"} {
		f.Add(list)
	}
	separators := strings.NewReplacer(",", "")
	f.Fuzz(func(t *testing.T, list string) {
		masters := splitMasters(list)
		assert.NotContains(t, masters, "")
		want := separators.Replace(strings.Join(strings.Fields(list), ""))
		assert.Equal(t, want, separators.Replace(strings.Join(masters, "")), "only separators are dropped")
	})
}

func TestDurationsAreSecondsOrGoDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"0": 0, ".5": time.Second / 2, " 2 ": 2 * time.Second, "1M 30S": 90 * time.Second,
		"6d": 144 * time.Hour, "1.5 D": 36 * time.Hour, "0.1d": 144 * time.Minute, "1w2d3h4m": 219*time.Hour + 4*time.Minute,
	} {
		var d duration
		assert.NoError(t, d.Set(text))
		assert.Equal(t, duration{want, true}, d)
	}
	for _, text := range []string{"", "-1", "-1s", "NaN", "1e99", "99999999999999", "soon", "d", "-1d", "1d30", "1.2.3d", "6 days", "1mo", "999999w"} {
		assert.ErrorContains(t, new(duration).Set(text), "ms, s, m, h, d and w", text)
	}
}

func TestTablesAreAlignedAndEscaped(t *testing.T) {
	var out page
	out.table("", [][]cell{cells(red, "日本", "a"), cells(plain, "\x1b\xff", "b"), cells(plain, "e\u0301", "\u202e\n")})
	assert.Equal(t, "日本      a\n\\x1b\\xff  b\ne\u0301         \\u202e\\n\n", out.String())
}
