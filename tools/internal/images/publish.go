package images

import (
	"context"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// archive writes an image as `docker save` would, and returns the file's name.
func archive(file string, tag name.Tag, b build) (string, error) {
	partial := file + ".partial"
	defer os.Remove(partial)
	if err := tarball.WriteToFile(partial, tag, b.image); err != nil {
		return "", err
	}
	return file, os.Rename(partial, file)
}

// push uploads the builds of an image under one tag, and returns the digest that the tag now names.
func push(ctx context.Context, tag name.Tag, builds []build) (string, error) {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, b := range builds {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: b.image, Descriptor: v1.Descriptor{Platform: &b.platform}})
	}
	if err := remote.WriteIndex(tag, index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return "", err
	}
	digest, err := index.Digest()
	return digest.String(), err
}
