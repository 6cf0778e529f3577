package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"reflect"
	"testing"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestWhatIsPackedComesOutAgainAndIsPackedTheSameEachTime(t *testing.T) {
	files := Files{"x/run": {[]byte("program"), true}, "x/LICENSE": {[]byte("text"), false}, "x/a/b": {[]byte("more"), false}}
	for range 10 {
		if !bytes.Equal(must(files.TarGz()), must(files.TarGz())) || !bytes.Equal(must(files.Zip()), must(files.Zip())) {
			t.Fatal("two archives of the same files differ")
		}
	}
	untarred, unzipped := Files{}, Files{}
	for r := tar.NewReader(must(gzip.NewReader(bytes.NewReader(must(files.TarGz()))))); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		untarred[must(header, err).Name] = File{must(io.ReadAll(r)), header.Mode == 0o755}
	}
	zipped := must(files.Zip())
	for _, entry := range must(zip.NewReader(bytes.NewReader(zipped), int64(len(zipped)))).File {
		unzipped[entry.Name] = File{must(io.ReadAll(must(entry.Open()))), entry.Mode() == 0o755}
	}
	if !reflect.DeepEqual(untarred, files) || !reflect.DeepEqual(unzipped, files) {
		t.Errorf("got %v and %v, want %v", untarred, unzipped, files)
	}
}
