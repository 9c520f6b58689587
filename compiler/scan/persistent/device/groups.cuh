// A reduction of each run of kGroup units, as in a softmax over groups. A block owns whole groups,
// so it needs no mailbox.
//
// In each step, with a block barrier at each semicolon:
//   contribute; put; result
template <class Team, class Layout, template <class, class> class>
class GroupReduction {
  using T = typename Layout::T;

 public:
  static constexpr int kSharedSize = (Team::kRows * Team::kUnits * sizeof(T) + 15) / 16;

  LMC_INLINE GroupReduction(Team&, uint4* shared, uint4* /*global*/)
      : terms_(reinterpret_cast<T*>(shared)) {}

  LMC_INLINE void contribute(int /*step*/, int item, const T (&values)[1]) {
    terms_[Team::item(item)] = values[0];
  }

  LMC_INLINE void put(int /*step*/) {
    EACH(item, Team::kItems) {
      if (!Team::has(item)) continue;
      const int group = unsigned(min(Team::local_unit(item), Layout::kShare - 1)) / Layout::kGroup;
      results_[item] = fold<Layout::kGroup>(terms_ + Team::local_row(item) * Team::kUnits +
                                            group * Layout::kGroup);
    }
  }

  LMC_INLINE T result(int /*step*/, int item, int /*index*/) const { return results_[item]; }

  LMC_INLINE void open() {}
  LMC_INLINE void empty_mailbox() {}
  LMC_INLINE void send(int /*step*/) {}
  LMC_INLINE void receive(int /*step*/) {}
  LMC_INLINE void settle(int /*step*/) {}

 private:
  template <int kCount>
  static LMC_INLINE T fold(const T* terms) {
    if constexpr (kCount == 1) {
      return *terms;
    } else {
      return Layout::fold(fold<kCount / 2>(terms), fold<kCount - kCount / 2>(terms + kCount / 2));
    }
  }

  T* const terms_;
  T results_[Team::kItems];
};
