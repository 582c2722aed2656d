// The columns of a particle set, as buffers and as plain device memory.
#pragma once

#include "rows.hpp"

#include <algorithm>

using ColumnUse = std::function<void(size_t column, char *data)>;

struct BufferColumns {
    std::vector<Buffer> buffers;
    std::vector<cm_column> columns;

    explicit BufferColumns(size_t records)
    {
        while (buffers.size() < particles::column_count) {
            buffers.push_back(make_buffer(records * sizeof(Word)));
            columns.push_back({buffers.back(), sizeof(Word)});
        }
    }

    void visit(cm_intent intent, const ColumnUse &use) const
    {
        for (size_t c = 0; c < buffers.size(); c++) {
            with_access(buffers[c], CM_DEVICE, cm_all(), intent, nullptr,
                        [&](char *data) { use(c, data); });
            ok(cm_buffer_wait(buffers[c], cm_all()));
        }
    }

    void permute(cm_buffer *order, size_t records, cm_stream stream) const
    {
        cm_region list = cm_indexed_by(order, sizeof(int32_t), records, sizeof(Word));
        ok(cm_columns_select(columns.data(), columns.size(), list, stream));
    }
};

class PlainColumns
{
public:
    using Permutation = void (PlainColumns::*)(const int32_t *order, cm_stream stream);

    particles::Columns columns = {};

    explicit PlainColumns(size_t records) : records(records)
    {
        for (particles::Columns *set : {&columns, &spares})
            for (Word *&column : set->data) {
                owned.push_back(plain->device_memory(records * sizeof(Word)));
                column = reinterpret_cast<Word *>(owned.back().get());
            }
    }

    void visit(cm_intent, const ColumnUse &use) const
    {
        for (size_t c = 0; c < particles::column_count; c++)
            use(c, reinterpret_cast<char *>(columns.data[c]));
    }

    void permute_at_once(const int32_t *order, cm_stream stream)
    {
        using particles::PermuteAll;
        PermuteAll kernel{PermuteAll::threads_for(records), records, order, {}, {}};
        std::copy_n(spares.data, particles::column_count, kernel.targets);
        std::copy_n(columns.data, particles::column_count, kernel.sources);
        plain->launch(kernel, stream);
        std::swap(columns, spares);
    }

    void permute_through_spare(const int32_t *order, cm_stream stream)
    {
        for (Word *&column : columns.data) {
            gather_into_spare(column, order, stream);
            std::swap(column, spares.data[0]);
        }
    }

    void permute_and_copy_back(const int32_t *order, cm_stream stream)
    {
        for (Word *column : columns.data) {
            gather_into_spare(column, order, stream);
            plain->copy(column, spares.data[0], records * sizeof(Word), CM_DEVICE_TO_DEVICE,
                        stream);
        }
    }

private:
    void gather_into_spare(const Word *column, const int32_t *order, cm_stream stream) const
    {
        using particles::PermuteOne;
        plain->launch(
            PermuteOne{
                PermuteOne::threads_for(records), records, order, {spares.data[0]}, {column}},
            stream);
    }

    size_t records;
    particles::Columns spares = {};
    std::vector<Memory> owned;
};

// A buffer of indices on the device, whose address baselines and checks use.
struct IndexList {
    size_t count;
    Buffer buffer = make_buffer(count * sizeof(int32_t));
    int32_t *data = reinterpret_cast<int32_t *>(touch(buffer, CM_DEVICE, CM_OVERWRITE, nullptr));

    // Writes the first `count` places that `shuffle` gives.
    void fill(particles::Shuffle shuffle) const
    {
        plain->launch(particles::ListShuffle{count, data, shuffle}, nullptr);
        plain->synchronize(nullptr);
    }

    // For checks: the words that `size` entries from `first` on pick.
    cm_region picks(size_t first, size_t size) const
    {
        return cm_indexed(data + first, sizeof(int32_t), size, sizeof(Word));
    }
};

// How far a particle gets between two sorts.
constexpr uint32_t nearby = 1024;
