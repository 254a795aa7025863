// Reading, comparing and hashing keys.
#pragma once

#include "hash/table.hpp"

namespace vx {

// Keys that are rows of an array. Common shapes are compiled in; kColumns = 0 serves the rest.
template <class Column, int kColumns>
struct Keys {
  KeyFormat format;

  VX_FN int columns() const { return kColumns > 0 ? kColumns : format.columns; }
  VX_FN int width() const { return kColumns > 0 ? sizeof(Column) : format.width; }

  VX_FN int bytes() const { return columns() * width(); }

  VX_FN const void* at(const void* array, Index i) const {
    return static_cast<const char*>(array) + i * bytes();
  }

  VX_FN int64_t column(const void* key, int c) const {
    if (width() == 2) return static_cast<const int16_t*>(key)[c];
    if (width() == 4) return static_cast<const int32_t*>(key)[c];
    return static_cast<const int64_t*>(key)[c];
  }

  VX_FN bool equal(const void* a, const void* b) const {
    int64_t difference = 0;
    for (int c = 0; c < columns(); ++c) difference |= column(a, c) ^ column(b, c);
    return difference == 0;
  }

  // Columns are added, not xor-ed as in FNV, where a sign change in one undoes that in the next.
  VX_FN uint64_t default_hash(const void* key) const {
    uint64_t hash = 0x2545f4914f6cdd1d;
    for (int c = 0; c < columns(); ++c) {
      hash = (hash + column(key, c)) * 0x9e3779b97f4a7c15;
      hash ^= hash >> 32;
    }
    hash *= 0xd6e8feb86659fd93;
    if (columns() == 1) hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 32;
  }

  VX_FN uint64_t open3d_hash(const void* key) const {
    uint64_t hash = 0xcbf29ce484222325;
    for (int c = 0; c < columns(); ++c) hash = (hash ^ column(key, c)) * 0x100000001b3;
    hash = (hash ^ hash >> 33) * 0xff51afd7ed558ccd;
    hash = (hash ^ hash >> 33) * 0xc4ceb9fe1a85ec53;
    return hash ^ hash >> 33;
  }

  VX_FN uint64_t spatial_hash(const void* key) const {
    uint32_t hash = static_cast<uint32_t>(column(key, 0)) * 73856093u;
    if (columns() > 1) hash ^= static_cast<uint32_t>(column(key, 1)) * 19349663u;
    if (columns() > 2) hash ^= static_cast<uint32_t>(column(key, 2)) * 83492791u;
    return hash;
  }

  // Of the values alone: an int32 key and the same key in int64 hash alike.
  VX_FN uint64_t hash(const void* key) const {
    if (kColumns > 0 || format.hash == HashKind::kDefault) return default_hash(key);
    return format.hash == HashKind::kOpen3D ? open3d_hash(key) : spatial_hash(key);
  }

  // A key of up to 32 bits is its own fingerprint, so a search need not read the stored key.
  VX_FN bool fingerprint_is_key() const { return bytes() <= 4; }

  VX_FN uint32_t fingerprint(const void* key, uint64_t hash) const {
    if (!fingerprint_is_key()) return spread(hash);
    if (columns() == 1) return static_cast<uint32_t>(column(key, 0));
    return static_cast<uint16_t>(column(key, 0)) | static_cast<uint32_t>(column(key, 1)) << 16;
  }

  // The spatial hash has no high half.
  VX_FN static uint32_t spread(uint64_t hash) { return static_cast<uint32_t>(hash >> 32 ^ hash); }
};

using AnyKeys = Keys<int64_t, 0>;

// f(keys), with the quickest Keys for the format.
template <class F>
auto with_keys(KeyFormat format, F f) {
  if (format.hash == HashKind::kDefault) {
    if (format.width == 4 && format.columns == 1) return f(Keys<int32_t, 1>{format});
    if (format.width == 4 && format.columns == 3) return f(Keys<int32_t, 3>{format});
    if (format.width == 8 && format.columns == 1) return f(Keys<int64_t, 1>{format});
    if (format.width == 8 && format.columns == 3) return f(Keys<int64_t, 3>{format});
  }
  return f(AnyKeys{format});
}

}  // namespace vx
