"""voxlens"""
